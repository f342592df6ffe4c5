// Links: kernfit_kernels kernfit_targets

#include <cstdlib>

#include "core/target_catalog.h"
#include "kernels/ir/emit_cuda.h"
#include "kernels/ops/operation.h"
#include "kernfit/errors.h"

// What parses must print and read back alike, and must get through lowering, the verifier and the emitter.
// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace kernfit;
  static const Target target = find_target("h100");
  static const std::vector<OperationPtr> operations = {
      parse_workload("conv2d:c=64,h=9,k=64,r=3,pad=1,dtype=f16"),
      parse_workload("conv2d:c=64,h=9,k=64,r=3,pad=1"),
      parse_workload("conv2d:c=3,h=32,k=16,r=3,dtype=f16"),
      parse_workload("conv2d:c=8,h=9,k=8,r=3,groups=8"),
      parse_workload("matmul:b=2,m=9,n=32,k=64,dtype=f16"),
      parse_workload("attention:s=70,d=32,dtype=f16"),
      parse_workload("softmax:m=9,n=96"),
      parse_workload("pool2d:c=8,h=9,r=3"),
      parse_workload("nms:boxes=500")};
  Schedule schedule;
  try {
    schedule = parse_schedule({data, size}, "fuzz");
  } catch (const InputError&) {
    return 0;
  }
  if (to_string(parse_schedule(to_string(schedule), "again")) != to_string(schedule)) std::abort();
  for (const OperationPtr& operation : operations) {
    try {
      Outcome<Program> program = lower(*operation, schedule);
      if (program.index() != 0) continue;
      const Outcome<VerifiedProgram> verified = verify_program(std::get<Program>(std::move(program)), target);
      if (verified.index() == 0) emit_cuda(std::get<VerifiedProgram>(verified));
    } catch (const InputError&) {
      continue;
    }
  }
  return 0;
}
