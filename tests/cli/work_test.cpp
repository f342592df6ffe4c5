#include "cli/work.h"

#include <gtest/gtest.h>

namespace kernfit {
namespace {

TEST(KindOfWork, TellsWorkloadsFromFiles) {
  const std::vector<std::pair<std::string, WorkKind>> cases = {
      {"conv2d:c=64,h=56,k=64", WorkKind::Workload},
      {"conv2d:", WorkKind::Workload},
      {"conv2d c=64", WorkKind::Workload},
      {"nms:boxes=9,data=boxes.json", WorkKind::Workload},
      {"Builtin:resnet18", WorkKind::BuiltinModel},
      {"blur.t1.JSON", WorkKind::T1File},
      {"layers.toml", WorkKind::WorkloadList},
      {"runs/batch=8/model.onnx", WorkKind::OnnxFile},
      {"host:model.onnx", WorkKind::OnnxFile},
      {"model.kfb", WorkKind::OtherFile},
      {"model", WorkKind::OtherFile}};
  for (const auto& [item, kind] : cases) EXPECT_EQ(kind_of_work(item), kind) << item;
}

}  // namespace
}  // namespace kernfit
