# What was compiled against the released header must work with today's library. That header is kept
# in released/ as it was published, and is never edited.
set(abi "${PROJECT_SOURCE_DIR}/tests/abi")

# Each released function and callback type is declared again after today's header, so a changed
# signature does not compile, and each function is referred to, so a missing one does not link.
file(READ "${abi}/released/onnxopt.h" released)
string(REGEX MATCHALL "\n(ONNXOPT_API|typedef) [^;{]*\\)" declarations "${released}")
string(REGEX MATCHALL "\nONNXOPT_API [^(]*" functions "${released}")
list(TRANSFORM functions REPLACE ".*[ *](onnxopt_[a-z_]+)$" "(void (*)(void))\\1")
list(FILTER functions EXCLUDE REGEX "onnxopt_plugin_init")
list(JOIN declarations "\;" declarations)
list(JOIN functions ",\n" functions)
string(REPLACE "\;" ";" declarations "${declarations}")
file(CONFIGURE OUTPUT abi_declarations.c @ONLY CONTENT "#include <onnxopt.h>\n@declarations@;
void (*const released_functions[])(void) = {\n@functions@};\n")

add_library(abi_today OBJECT "${abi}/layout.c" "${PROJECT_BINARY_DIR}/abi_declarations.c")
target_include_directories(abi_today PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_compile_definitions(abi_today PRIVATE LAYOUT=todays_layout)

add_library(abi_plugin MODULE "${abi}/plugin.c")
target_include_directories(abi_plugin PRIVATE "${abi}/released")

add_executable(abi_program "${abi}/program.c" "${abi}/layout.c")
target_include_directories(abi_program PRIVATE "${abi}/released")
target_compile_definitions(abi_program PRIVATE LAYOUT=released_layout)
target_link_libraries(abi_program PRIVATE abi_today onnxopt_shared)

add_test(NAME abi_program COMMAND abi_program $<TARGET_FILE:abi_plugin> "${abi}/model.onnxtxt")
add_test(NAME abi_plugin COMMAND onnxopt --plugin $<TARGET_FILE:abi_plugin>
         -p "probe(label=old),rewrite" "${abi}/model.onnxtxt" -o abi_plugin.onnx)

add_library(abi_handlers MODULE "${abi}/handlers.c")
target_include_directories(abi_handlers PRIVATE "${abi}/released")
add_test(NAME abi_handlers COMMAND onnxopt --plugin $<TARGET_FILE:abi_handlers>
         -p "mode(train=true)" "${abi}/model.onnxtxt" -o abi_handlers.onnx)
set_tests_properties(abi_handlers PROPERTIES PASS_REGULAR_EXPRESSION "warning: mode found no Dropout"
                     FAIL_REGULAR_EXPRESSION "error")
