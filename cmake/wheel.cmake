# What the Python wheel holds besides python/onnxopt. A wheel cannot hold symbolic links, so the
# library carries no version in its name.
set_property(TARGET onnxopt_shared PROPERTY VERSION)
set_property(TARGET onnxopt_shared PROPERTY SOVERSION)
install(TARGETS onnxopt_shared LIBRARY DESTINATION onnxopt)
install(TARGETS onnxopt RUNTIME DESTINATION "${SKBUILD_SCRIPTS_DIR}")
