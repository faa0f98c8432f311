# Lists that are derived from the sources at build time, into generated/ of the build folder.

function(_onnxopt_generate output script sources)
  set(path "${PROJECT_BINARY_DIR}/generated/${output}")
  file(CONFIGURE OUTPUT "${path}.sources" CONTENT "${sources}")
  add_custom_command(
    OUTPUT "${path}"
    COMMAND "${CMAKE_COMMAND}" "-DOUTPUT=${path}" "-DSOURCES_FILE=${path}.sources" ${ARGN}
            -P "${PROJECT_SOURCE_DIR}/cmake/${script}"
    DEPENDS ${sources} "${path}.sources" "${PROJECT_SOURCE_DIR}/cmake/${script}"
    VERBATIM)
  target_sources(onnxopt_objects PRIVATE "${path}")
endfunction()

# generated/TYPE.list holds OO_REGISTERED(name) for each `const TYPE name =` under FOLDER.
function(onnxopt_registry type folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${folder}/*.c")
  _onnxopt_generate("${type}.list" registry.cmake "${sources}" "-DTYPE=${type}")
endfunction()

# generated/OUTPUT holds {"path", bytes} for each file that matches GLOB.
function(onnxopt_embed output glob)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/${glob}")
  _onnxopt_generate("${output}" embed.cmake "${sources}" "-DROOT=${PROJECT_SOURCE_DIR}")
endfunction()
