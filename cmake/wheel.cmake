# What the Python wheel holds besides python/onnxopt. A wheel cannot hold symbolic links, so the
# library carries no version in its name.
set_property(TARGET onnxopt_shared PROPERTY VERSION)
set_property(TARGET onnxopt_shared PROPERTY SOVERSION)
# Plugins ask for it by its usual name all the same.
set_property(TARGET onnxopt_shared PROPERTY NO_SONAME ON)
target_link_options(onnxopt_shared PRIVATE "LINKER:-soname,${ONNXOPT_SONAME}")
install(TARGETS onnxopt_shared LIBRARY DESTINATION onnxopt)
install(TARGETS onnxopt RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}")
