# Compiles the ONNX schema into the library.
find_program(PROTOC_C protoc-c REQUIRED)

set(schema_dir "${PROJECT_BINARY_DIR}/protobuf")
file(MAKE_DIRECTORY "${schema_dir}")
add_custom_command(
  OUTPUT "${schema_dir}/onnx.pb-c.c" "${schema_dir}/onnx.pb-c.h"
  COMMAND "${PROTOC_C}" "--c_out=${schema_dir}" "--proto_path=${CMAKE_CURRENT_LIST_DIR}" onnx.proto
  DEPENDS "${CMAKE_CURRENT_LIST_DIR}/onnx.proto"
  COMMENT "Compiling the ONNX schema"
  VERBATIM)
target_sources(onnxopt_objects PRIVATE "${schema_dir}/onnx.pb-c.c" "${schema_dir}/onnx.pb-c.h")
target_include_directories(onnxopt_objects SYSTEM PRIVATE "${schema_dir}")
