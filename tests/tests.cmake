# The tests that need no Python: one program for each tests/unit/test_*.c, and the golden files.

file(GLOB golden_folders CONFIGURE_DEPENDS LIST_DIRECTORIES true "${PROJECT_SOURCE_DIR}/tests/golden/*")
foreach(folder IN LISTS golden_folders)
  get_filename_component(name "${folder}" NAME)
  add_test(NAME "golden_${name}" COMMAND onnxopt test "${folder}")
endforeach()

include(tests/abi/abi.cmake)

find_package(PkgConfig QUIET)
if(PkgConfig_FOUND)
  pkg_check_modules(CHECK QUIET IMPORTED_TARGET check)
endif()
if(NOT CHECK_FOUND)
  message(STATUS "Check was not found, so the unit tests will not be built")
  return()
endif()

# Every other C file in tests/unit is shared by all the test programs.
file(GLOB unit_tests CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/unit/test_*.c")
file(GLOB unit_support CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/tests/unit/*.c")
list(FILTER unit_support EXCLUDE REGEX "/test_[^/]*$")
add_library(unit_support STATIC EXCLUDE_FROM_ALL ${unit_support})
target_link_libraries(unit_support PUBLIC onnxopt_static PkgConfig::CHECK)
target_compile_definitions(unit_support PUBLIC ONNXOPT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

foreach(source IN LISTS unit_tests)
  get_filename_component(name "${source}" NAME_WE)
  add_executable("${name}" "${source}")
  target_link_libraries("${name}" PRIVATE unit_support)
  add_test(NAME "${name}" COMMAND "${name}")
endforeach()
target_link_options(test_allocation PRIVATE "LINKER:--wrap=malloc,--wrap=posix_memalign,--wrap=realloc,--wrap=free")
