# The command-line program, a thin user of the library.
file(GLOB program_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tools/onnxopt/*.c")
add_executable(onnxopt ${program_sources})
# It holds the whole library and exports the public part, which plugins then bind to.
target_link_libraries(onnxopt PRIVATE onnxopt_objects)
set_target_properties(onnxopt PROPERTIES ENABLE_EXPORTS ON)
