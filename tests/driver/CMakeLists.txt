# Stand-ins for NVIDIA's libraries, each in a folder of its own under bin/.
function(kernfit_stand_in name source folder file)
  add_library(${name} MODULE ${source})
  target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
  set_target_properties(${name} PROPERTIES PREFIX "" SUFFIX "" OUTPUT_NAME ${file}
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/${folder})
endfunction()

kernfit_stand_in(test_driver test_cuda.cpp test-driver libcuda.so.1)
kernfit_stand_in(test_nvrtc test_nvrtc.cpp test-nvrtc-13.0 libnvrtc.so.13)
kernfit_stand_in(test_old_nvrtc test_nvrtc.cpp test-nvrtc-10.2 libnvrtc.so.10.2)
target_compile_definitions(test_old_nvrtc PRIVATE ONLY_PTX)
add_custom_command(TARGET test_old_nvrtc POST_BUILD COMMAND ${CMAKE_COMMAND} -E copy $<TARGET_FILE:test_old_nvrtc>
                   $<TARGET_FILE_DIR:test_old_nvrtc>/libnvrtc-builtins.so)
