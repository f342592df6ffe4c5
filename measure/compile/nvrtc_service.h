#pragma once

#include <string>

namespace kernfit {

/// The whole life of a compiler process, which answers a Compiler with the NVRTC at `library`. Only such
/// processes ever load NVRTC, so a crash or a hang in it costs one compile, and several versions can serve
/// one run.
void serve_nvrtc(const std::string& library);

}  // namespace kernfit
