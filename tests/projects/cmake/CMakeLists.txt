cmake_minimum_required(VERSION 3.19)
project(app C)

find_package(shmem 0.1 REQUIRED)
add_executable(app app.c)
target_link_libraries(app PRIVATE shmem::shmem)
install(TARGETS app)

add_executable(static-app app.c)
target_link_libraries(static-app PRIVATE shmem::static)

enable_testing()
add_test(NAME app COMMAND ${shmem_LAUNCHER} -n 2 $<TARGET_FILE:app>)

# Each request, and whether this release serves it. A range needs CMake 3.19.
set(serves "0=1" "0...<99=1" "${shmem_VERSION}=1" "0...${shmem_VERSION}=1" "0...<${shmem_VERSION}=0" "99=0" "0.999=0")
foreach(row IN LISTS serves)
  string(REGEX REPLACE "=.*" "" request "${row}")
  find_package(shmem ${request} QUIET)
  if(NOT row STREQUAL "${request}=${shmem_FOUND}")
    message(FATAL_ERROR "expected ${row}, and found ${shmem_FOUND}")
  endif()
endforeach()
