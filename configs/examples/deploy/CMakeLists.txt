cmake_minimum_required(VERSION 3.16)
project(classify LANGUAGES C)

find_package(kernfit REQUIRED)
add_executable(classify classify.c)
target_link_libraries(classify PRIVATE kernfit::runtime)
