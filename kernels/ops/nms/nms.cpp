#include "kernels/ops/nms/nms.h"

#include <fmt/format.h>

#include <cmath>

#include "core/arithmetic.h"
#include "core/hash.h"
#include "core/text.h"
#include "kernels/ops/family.h"
#include "kernels/ops/nms/detections.h"
#include "kernels/ops/nms/spaces.h"
#include "kernels/ops/nms/stages.h"
#include "kernels/ops/workload_keys.h"
#include "kernfit/errors.h"

namespace kernfit {
namespace {

class NmsOperation final : public Operation {
 public:
  explicit NmsOperation(Nms nms) : nms_(std::move(nms)) {
    if (nms_.data == "clustered" || nms_.data == "sparse") return;
    // Times on other boxes must not mix, so the key names the contents too. It reads back as the path.
    const std::string path = nms_.data.substr(
        0, nms_.data.rfind(".npy#") == std::string::npos ? std::string::npos : nms_.data.rfind('#'));
    supplied_ = nms::check_on(nms_, nms::read_detections(nms_, path));
    nms_.data =
        path + "#" + digest({supplied_->contents.at("boxes"), supplied_->contents.at("scores")}).substr(0, 8);
  }

  [[nodiscard]] std::string_view op() const override { return "nms"; }

  [[nodiscard]] std::string workload() const override {
    return fmt::format("{},max={},iou={},score={},data={}", core_workload(), nms_.max, nms_.iou,
                       nms_.score == Nms::kNoScoreThreshold ? "none" : fmt::format("{}", nms_.score),
                       nms_.data);
  }

  [[nodiscard]] std::string core_workload() const override {
    return fmt::format("nms:batch={},classes={},boxes={},format={},dtype={}", nms_.batch, nms_.classes,
                       nms_.boxes, nms_.centered ? "center" : "corners", to_string(nms_.dtype));
  }

  [[nodiscard]] std::string label() const override {
    return fmt::format("nms {}x{}x{} -> {} {} {}", nms_.batch, nms_.classes, nms_.boxes, nms_.max,
                       to_string(nms_.dtype), supplied_ ? "supplied" : nms_.data);
  }

  [[nodiscard]] std::int64_t flops() const override { return 0; }
  [[nodiscard]] double roofline_us(const Target& target) const override {
    // It reads only the boxes that score.
    return Roofline{.dtype = nms_.dtype, .reads_all_inputs = false}.bound_us(0, program().plan.buffers,
                                                                             target);
  }
  [[nodiscard]] double peak_flops_per_us(const Target& target) const override {
    return Roofline{nms_.dtype}.peak_flops_per_us(target);
  }
  [[nodiscard]] std::vector<Space> spaces(const Target& target) const override {
    return nms::spaces_of(nms_, target);
  }
  [[nodiscard]] Schedule schedule(const Config& config) const override { return nms::schedule_of(config); }
  [[nodiscard]] double predict(const Config& config, const Binary& binary,
                               const Target& target) const override {
    return nms::predict_us(nms_, config, binary, target);
  }
  [[nodiscard]] Program program() const override { return nms::stages_of(nms_); }
  [[nodiscard]] Routine fit_routine(const Stage& stage) const override { return nms::fit_stage(nms_, stage); }

  [[nodiscard]] Check check(CheckKind kind, std::uint32_t seed) const override {
    return supplied_ ? *supplied_ : nms::check_on(nms_, nms::draw_detections(nms_, kind, seed));
  }

  [[nodiscard]] Reference reference() const override {
    // The compiler wants at least one kernel.
    return {{program().plan.buffers}, "extern \"C\" __global__ void reference() {}\n"};
  }

  [[nodiscard]] double expected(const Check& /*check*/, std::int64_t /*index*/) const override {
    throw std::logic_error("the check of an NMS holds its outputs");
  }

 private:
  Nms nms_;
  std::optional<Check> supplied_;
};

}  // namespace

OperationPtr make_nms(Nms nms) {
  require_sizes({{"batch", nms.batch}, {"classes", nms.classes}});
  require_range("boxes", nms.boxes, 0, kLargestSide);
  require_range("max", nms.max, 0, INT64_MAX);
  if (std::isnan(nms.iou) || nms.iou < 0 || nms.iou > 1)
    throw InputError(fmt::format("key 'iou' is {}, and must be from 0 to 1", nms.iou));
  if (product({nms.batch, std::max<std::int64_t>(nms.classes, 4), nms::slots_of(nms)}) > nms::kMostScores) {
    throw InputError(fmt::format(
        "the scores and the boxes may each have at most {} elements; use a smaller batch", nms::kMostScores));
  }
  if (name_key(nms.data) == "clustered" || name_key(nms.data) == "sparse") {
    nms.data = name_key(nms.data);
  } else if (!contains(lower_case(nms.data), ".npy") || contains(nms.data, ",")) {
    throw InputError(
        fmt::format("key 'data' is clustered, sparse, or a .npy file with no comma in its path, and not '{}'",
                    printable(nms.data)));
  }
  nms.max = std::min(nms.max, nms.boxes);
  nms.dtype = storage_type(nms.dtype);
  return std::make_shared<NmsOperation>(std::move(nms));
}

OperationPtr parse_nms(std::string_view text) {
  const WorkloadKeys keys(text,
                          {"batch", "classes", "boxes", "max", "iou", "score", "format", "dtype", "data"});
  return make_nms({keys.integer("batch", 1), keys.integer("classes", 1), keys.integer("boxes"),
                   keys.text("max", "none") == "none" ? INT64_MAX : keys.integer("max"),
                   keys.number("iou", 0.45F),
                   keys.text("score", "none") == "none" ? Nms::kNoScoreThreshold : keys.number("score", 0),
                   keys.choice("format", {"corners", "center", "centre"}) > 0, keys.dtype("dtype"),
                   keys.verbatim("data", "clustered")});
}

}  // namespace kernfit
