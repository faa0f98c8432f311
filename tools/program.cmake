# The command-line program. It is compiled as any user of the library is, with the public headers alone.
file(GLOB program_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tools/onnxopt/*.c")
add_library(program_objects OBJECT ${program_sources})
target_include_directories(program_objects PRIVATE "${PROJECT_SOURCE_DIR}/include")

# The shared library exports only the public functions, so this link fails if the program calls
# another. Nothing runs or installs the result.
add_executable(program_link_check)
target_link_libraries(program_link_check PRIVATE program_objects onnxopt_shared m)

# The real program holds the whole library, so that it runs wherever it is put. It exports the public
# part and bears the shared library's name, so a plugin binds to it whether or not it links that library.
get_target_property(abi_version onnxopt_shared SOVERSION)
set(ONNXOPT_SONAME "libonnxopt.so.${abi_version}")
add_executable(onnxopt)
target_link_libraries(onnxopt PRIVATE program_objects onnxopt_objects)
target_link_options(onnxopt PRIVATE "LINKER:-soname,${ONNXOPT_SONAME}")
set_target_properties(onnxopt PROPERTIES ENABLE_EXPORTS ON)
add_dependencies(onnxopt program_link_check)
