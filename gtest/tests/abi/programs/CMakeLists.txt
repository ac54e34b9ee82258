cmake_minimum_required(VERSION 3.14)
project(client C CXX)

find_package(ucx 1.13 REQUIRED)

add_compile_options(-Wall -Wextra -Werror -DNEED_RUCX_HEADERS)
include_directories(.)
link_libraries(ucx::ucp ucx::uct ucx::ucs)

configure_file(client.c client.cc COPYONLY)
add_executable(client_c client.c)
add_executable(client_cxx ${CMAKE_CURRENT_BINARY_DIR}/client.cc)
