#include "tuner/tune/own_kernel.h"

#include <fmt/format.h>

#include "kernfit/errors.h"

namespace kernfit {
namespace {

[[noreturn]] void lacks(const Operation& operation, std::string_view part) {
  throw InputError(fmt::format("{} is a user's own kernel, which has no {}", operation.label(), part));
}

}  // namespace

Schedule OwnKernel::schedule(const Config& /*config*/) const { lacks(*this, "schedule"); }
Program OwnKernel::program() const { lacks(*this, "loop nest"); }
Routine OwnKernel::fit_routine(const Stage& /*stage*/) const { lacks(*this, "routine"); }
Reference OwnKernel::reference() const { lacks(*this, "generated reference"); }
double OwnKernel::expected(const Check& /*check*/, std::int64_t /*index*/) const {
  lacks(*this, "CPU reference");
}

const OwnKernel* as_own(const Operation& operation) { return dynamic_cast<const OwnKernel*>(&operation); }

}  // namespace kernfit
