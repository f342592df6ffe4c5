#pragma once

#include "kernels/ir/family.h"
#include "kernels/ops/operation.h"
#include "kernels/ops/roofline.h"

namespace kernfit {

/// What Operation's members of the same names give.
struct WorkloadNames {
  std::string_view op;
  std::string workload;
  std::string core_workload;
  std::string label;
  std::int64_t flops = 0;
};

/// An operator whose schedules are those of its families.
class FamilyOperation : public Operation {
 public:
  FamilyOperation(WorkloadNames names, Roofline roofline, std::vector<Family> families)
      : names_(std::move(names)), roofline_(roofline), families_(std::move(families)) {}

  [[nodiscard]] std::string_view op() const final { return names_.op; }
  [[nodiscard]] std::string workload() const final { return names_.workload; }
  [[nodiscard]] std::string core_workload() const final { return names_.core_workload; }
  [[nodiscard]] std::string label() const final { return names_.label; }
  [[nodiscard]] std::int64_t flops() const final { return names_.flops; }
  [[nodiscard]] double roofline_us(const Target& target) const final;
  [[nodiscard]] double peak_flops_per_us(const Target& target) const final {
    return roofline_.peak_flops_per_us(target);
  }

  [[nodiscard]] std::vector<Space> spaces(const Target& target) const override;
  [[nodiscard]] Schedule schedule(const Config& config) const final;
  [[nodiscard]] double predict(const Config& config, const Binary& binary, const Target& target) const final;
  [[nodiscard]] Routine fit_routine(const Stage& stage) const override;

 protected:
  using Loops = std::initializer_list<std::pair<const char*, std::int64_t>>;

  /// One stage, named after the operator. The iterations of `reduced` loops add to the same outputs.
  [[nodiscard]] Program loop_nest(std::vector<Buffer> buffers, Loops parallel, Loops reduced) const;

 private:
  [[nodiscard]] std::pair<const Family&, std::vector<std::int64_t>> decode(const Config& config) const;

  WorkloadNames names_;
  Roofline roofline_;
  std::vector<Family> families_;
};

/// For operators that use no tensor cores in tf32.
constexpr DType storage_type(DType dtype) { return dtype == DType::Tf32 ? DType::F32 : dtype; }

}  // namespace kernfit
