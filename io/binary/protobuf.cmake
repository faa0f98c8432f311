# Compiles the ONNX schema into the library, and links the protobuf-c runtime.
option(ONNXOPT_STATIC_PROTOBUF "Link protobuf-c statically" OFF)

find_program(PROTOC_C protoc-c REQUIRED)
find_path(PROTOBUF_C_INCLUDE_DIR protobuf-c/protobuf-c.h REQUIRED)
if(ONNXOPT_STATIC_PROTOBUF)
  # Debian's archive is compiled for executables. It links into the shared library all the same,
  # because api/exports.map makes its symbols local.
  find_library(PROTOBUF_C_ARCHIVE libprotobuf-c.a REQUIRED)
  target_link_libraries(onnxopt_objects PUBLIC "${PROTOBUF_C_ARCHIVE}")
else()
  find_library(PROTOBUF_C_LIBRARY protobuf-c REQUIRED)
  target_link_libraries(onnxopt_objects PUBLIC "${PROTOBUF_C_LIBRARY}")
endif()

set(schema_dir "${PROJECT_BINARY_DIR}/protobuf")
file(MAKE_DIRECTORY "${schema_dir}")
add_custom_command(
  OUTPUT "${schema_dir}/onnx.pb-c.c" "${schema_dir}/onnx.pb-c.h"
  COMMAND "${PROTOC_C}" "--c_out=${schema_dir}" "--proto_path=${CMAKE_CURRENT_LIST_DIR}" onnx.proto
  DEPENDS "${CMAKE_CURRENT_LIST_DIR}/onnx.proto"
  COMMENT "Compiling the ONNX schema"
  VERBATIM)
target_sources(onnxopt_objects PRIVATE "${schema_dir}/onnx.pb-c.c" "${schema_dir}/onnx.pb-c.h")
target_include_directories(onnxopt_objects SYSTEM PRIVATE "${schema_dir}" "${PROTOBUF_C_INCLUDE_DIR}")
