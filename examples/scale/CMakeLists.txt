cmake_minimum_required(VERSION 3.16)
project(scale C)

find_package(wsd REQUIRED)
wsd_add_module(scale scale.c)
add_executable(program main.c)
target_link_libraries(program PRIVATE wsd::client)
