# What `cmake --install` gives.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/onnxopt")
# The packages find the prefix from their own place, so that an installation can be moved.
file(RELATIVE_PATH lib_to_include "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
file(RELATIVE_PATH lib_to_bin "${CMAKE_INSTALL_FULL_LIBDIR}" "${CMAKE_INSTALL_FULL_BINDIR}")
configure_file(cmake/onnxoptConfig.cmake.in onnxoptConfig.cmake @ONLY)
configure_file(cmake/onnxopt.pc.in onnxopt.pc @ONLY)
write_basic_package_version_file(onnxoptConfigVersion.cmake COMPATIBILITY AnyNewerVersion)

install(TARGETS onnxopt onnxopt_shared onnxopt_static)
install(DIRECTORY include/ TYPE INCLUDE)
install(FILES "${PROJECT_BINARY_DIR}/onnxoptConfig.cmake" "${PROJECT_BINARY_DIR}/onnxoptConfigVersion.cmake"
        DESTINATION "${package_dir}")
install(FILES "${PROJECT_BINARY_DIR}/onnxopt.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
install(FILES docs/onnxopt.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
install(FILES tools/completion/onnxopt.bash RENAME onnxopt
        DESTINATION "${CMAKE_INSTALL_DATADIR}/bash-completion/completions")
install(FILES tools/completion/_onnxopt DESTINATION "${CMAKE_INSTALL_DATADIR}/zsh/site-functions")
