# What the Python wheel holds besides python/onnxopt. A wheel cannot hold symbolic links, so the
# library carries no version in its name.
set_property(TARGET onnxopt_shared PROPERTY VERSION)
set_property(TARGET onnxopt_shared PROPERTY SOVERSION)
# Plugins ask for it by its usual name all the same.
set_property(TARGET onnxopt_shared PROPERTY NO_SONAME ON)
target_link_options(onnxopt_shared PRIVATE "LINKER:-soname,${ONNXOPT_SONAME}")
install(TARGETS onnxopt_shared LIBRARY DESTINATION onnxopt)
install(TARGETS onnxopt RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}")

# The program exports its symbols to plugins, but its copy of zlib must not replace theirs.
target_link_options(onnxopt PRIVATE "LINKER:--exclude-libs,ALL")

# The licence of a library that is linked in, from where Debian or other systems keep it.
function(onnxopt_bundle_licence library debian_package)
  find_file(${library}_LICENCE NO_DEFAULT_PATH PATHS /usr/share /usr/local/share
            NAMES "doc/${debian_package}/copyright" "licenses/${library}/LICENSE" "licenses/${library}/COPYING")
  if(${library}_LICENCE)
    file(REAL_PATH "${${library}_LICENCE}" licence)
    install(FILES "${licence}" RENAME LICENSE DESTINATION "${SKBUILD_METADATA_DIR}/licenses/${library}")
  else()
    message(WARNING "The wheel lacks the licence of ${library}. "
                    "To pass the wheel on, set ${library}_LICENCE to that file.")
  endif()
endfunction()

onnxopt_bundle_licence(protobuf-c libprotobuf-c-dev)
onnxopt_bundle_licence(yajl libyajl-dev)
onnxopt_bundle_licence(minizip libminizip-dev)
onnxopt_bundle_licence(zlib zlib1g-dev)
