kernfit_library(rpc SOURCES rpc/channel.cpp rpc/child_process.cpp rpc/messages.cpp rpc/worker_client.cpp USES kernfit_core)
kernfit_library(compile
  SOURCES compile/compile_pool.cpp compile/compiler.cpp compile/cubin.cpp compile/cubin_cache.cpp
          compile/nvrtc_service.cpp compile/toolchain.cpp
  USES kernfit_rpc ${CMAKE_DL_LIBS})
kernfit_library(device
  SOURCES device/cuda_device.cpp device/device.cpp device/harness.cpp device/trial_runner.cpp
  USES kernfit_core ${CMAKE_DL_LIBS})
kernfit_library(server SOURCES server/worker.cpp USES kernfit_device kernfit_rpc)
kernfit_library(emulate
  SOURCES emulate/block_runner.cpp emulate/emulated_device.cpp emulate/host_module.cpp
  USES kernfit_device kernfit_rpc Boost::context)
