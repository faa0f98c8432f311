# The system's libraries. onnxopt.pc.in and onnxoptConfig.cmake.in name them too, for static links.
option(ONNXOPT_STATIC_PROTOBUF "Link protobuf-c statically" OFF)

# Sets NAME_INCLUDE_DIR.
function(onnxopt_use_header name header)
  find_path(${name}_INCLUDE_DIR "${header}" REQUIRED)
  target_include_directories(onnxopt_objects SYSTEM PRIVATE "${${name}_INCLUDE_DIR}")
endfunction()

# Sets NAME_LIBRARY, or NAME_ARCHIVE for a static link, which is how a wheel comes to stand alone.
# Debian's archives are compiled for executables. They link into the shared library all the same,
# because api/exports.map makes their symbols local. yajl's archive is called yajl_s.
function(onnxopt_use_library name library header)
  onnxopt_use_header(${name} "${header}")
  if(SKBUILD OR ARGN)
    find_library(${name}_ARCHIVE NAMES "lib${library}.a" "lib${library}_s.a" REQUIRED)
    target_link_libraries(onnxopt_objects PUBLIC "${${name}_ARCHIVE}")
  else()
    find_library(${name}_LIBRARY "${library}" REQUIRED)
    target_link_libraries(onnxopt_objects PUBLIC "${${name}_LIBRARY}")
  endif()
endfunction()

onnxopt_use_header(UTHASH uthash.h)
onnxopt_use_library(PROTOBUF_C protobuf-c protobuf-c/protobuf-c.h ${ONNXOPT_STATIC_PROTOBUF})
onnxopt_use_library(YAJL yajl yajl/yajl_parse.h)
onnxopt_use_library(MINIZIP minizip minizip/unzip.h)
onnxopt_use_library(ZLIB z zlib.h)
target_link_libraries(onnxopt_objects PUBLIC m ${CMAKE_DL_LIBS})
