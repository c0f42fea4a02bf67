cmake_minimum_required(VERSION 3.16)
project(lambda CXX)

find_package(wsd REQUIRED)
add_executable(lambda main.cpp)
target_link_libraries(lambda PRIVATE wsd::client)
