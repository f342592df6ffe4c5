# What is installed: the component `tools` for a workstation, and `runtime` for a machine that only measures or
# runs bundles. Targets and device code are embedded, so nothing else is needed.

# The provider for ONNX Runtime is built only where its headers are.
set(provider)
if(TARGET kernfit_onnxruntime)
  set(provider kernfit_onnxruntime)
endif()
# All that is installed.
add_custom_target(kernfit_installed)

if(SKBUILD)
  # A wheel carries the libraries that a bare system lacks. An RPATH, unlike a RUNPATH, also serves their own needs.
  set(programs kernfit kernfit-server kernfit_runtime kernfit_emulator ${provider})
  add_dependencies(kernfit_installed ${programs})
  set_target_properties(${programs} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib")
  foreach(program IN LISTS programs)
    target_link_options(${program} PRIVATE LINKER:--disable-new-dtags)
  endforeach()
  install(TARGETS ${programs} RUNTIME_DEPENDENCIES PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|dl|gcc_s|m|pthread|rt|stdc\\+\\+)\\.so"
          RUNTIME DESTINATION bin LIBRARY DESTINATION lib NAMELINK_SKIP)
  return()
endif()

include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

add_dependencies(kernfit_installed kernfit kernfit_verifier kernfit-run kernfit-server kernfit_runtime ${provider})
install(TARGETS kernfit kernfit_verifier EXPORT kernfit_tools COMPONENT tools)
if(provider)
  install(TARGETS ${provider} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR} COMPONENT tools)
endif()
install(FILES include/kernfit/verdict.h include/kernfit/verify.h DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kernfit COMPONENT tools)
install(DIRECTORY docs/ TYPE DOC COMPONENT tools)
install(TARGETS kernfit-run kernfit-server kernfit_runtime EXPORT kernfit COMPONENT runtime)
install(FILES include/kernfit/errors.h include/kernfit/model.h include/kernfit/runtime.h
        DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/kernfit COMPONENT runtime)
install(FILES LICENSE configs/systemd/kernfit-server.service DESTINATION ${CMAKE_INSTALL_DOCDIR}-runtime COMPONENT runtime)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kernfit)
write_basic_package_version_file(kernfitConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(EXPORT kernfit NAMESPACE kernfit:: FILE kernfitRuntime.cmake DESTINATION ${package_folder} COMPONENT runtime)
install(EXPORT kernfit_tools NAMESPACE kernfit:: FILE kernfitTools.cmake DESTINATION ${package_folder} COMPONENT tools)
install(FILES cmake/kernfitConfig.cmake ${PROJECT_BINARY_DIR}/kernfitConfigVersion.cmake
        DESTINATION ${package_folder} COMPONENT runtime)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_CONTACT "The kernfit project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Autotuner for CUDA kernels")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_TOOLS_PACKAGE_NAME kernfit)
set(CPACK_DEBIAN_TOOLS_PACKAGE_RECOMMENDS "kernfit-runtime, libclang1-22, libclang-common-22-dev")
set(CPACK_DEBIAN_TOOLS_DESCRIPTION "The kernfit command, the verifier's library and the provider for ONNX Runtime. It needs NVRTC, from a CUDA toolkit or from pip.")
set(CPACK_DEBIAN_RUNTIME_PACKAGE_NAME kernfit-runtime)
set(CPACK_DEBIAN_RUNTIME_DESCRIPTION "The server that measures, and the library and the command that run bundles.")
include(CPack)
