#include "tuner/cli/review_output.h"

#include <fmt/format.h>

#include <algorithm>

#include "core/arithmetic.h"
#include "core/occupancy.h"
#include "core/text.h"
#include "kernels/verify/launch_limits.h"
#include "tuner/cli/output.h"

namespace kernfit::cli {
namespace {

struct Occupancy {
  std::int64_t blocks = 0;
  /// The share of an SM's warps that are resident.
  double fraction = 0;
};

Occupancy occupancy_of(const Review& review, const KernelResources& kernel) {
  const std::int64_t threads = product(review.launch.block);
  const std::int64_t blocks =
      resident_blocks(review.target, threads, kernel.registers,
                      saturating_add(kernel.static_shared, review.launch.dynamic_shared));
  return {blocks, static_cast<double>(blocks * round_up(threads, 32)) /
                      static_cast<double>(review.target.threads_per_sm)};
}

std::vector<std::string> table_row(const Review& review) {
  std::vector<std::string> row = {review.target.name,
                                  std::string(to_string(review.verdict())) + (review.exact ? "" : "*")};
  if (const auto& kernel = review.resources) {
    const Occupancy occupancy = occupancy_of(review, *kernel);
    row.insert(row.end(),
               {std::to_string(kernel->registers),
                fmt::format("{} of {}", saturating_add(kernel->static_shared, review.launch.dynamic_shared),
                            review.target.shared_per_block),
                std::to_string(kernel->stack), review.spill_bytes ? std::to_string(*review.spill_bytes) : "-",
                std::to_string(largest_block(*kernel, review.target)),
                review.findings.empty()
                    ? fmt::format("{:.0f}%, {}", 100 * occupancy.fraction, counted(occupancy.blocks, "block"))
                    : "-"});
  }
  row.resize(8, "-");
  return row;
}

void print_finding(const Review& review, const Finding& finding, std::string_view label) {
  std::string place =
      finding.file.empty()
          ? ""
          : printable(finding.file) + (finding.line > 0 ? fmt::format(":{}: ", finding.line) : ": ");
  fmt::print("\n{}{} on {}: {}\n", place, label, review.target.name, finding.message);
  if (!finding.fix.empty()) fmt::print("  fix: {}\n", finding.fix);
}

std::string estimate_note(const Review& review) {
  return fmt::format("* An estimate for {}: it has CUDA {}, and this was compiled with {}.",
                     review.target.name, cuda_version_text(review.target.cuda), review.compiler);
}

Json resources_json(const Review& review) {
  if (!review.resources) return nullptr;
  const KernelResources& kernel = *review.resources;
  const Occupancy occupancy = occupancy_of(review, kernel);
  return {{"registers", kernel.registers},
          {"static_shared", kernel.static_shared},
          {"dynamic_shared", review.launch.dynamic_shared},
          {"stack", kernel.stack},
          {"spill_bytes", review.spill_bytes ? Json(*review.spill_bytes) : Json()},
          {"constant_memory", kernel.constant_memory},
          {"parameters", kernel.parameter_bytes},
          {"max_block", largest_block(kernel, review.target)},
          {"blocks_per_sm", occupancy.blocks},
          {"occupancy", occupancy.fraction}};
}

}  // namespace

void print_reviews(const std::vector<Review>& reviews) {
  Table table(
      {"target", "verdict", ">registers", ">shared bytes", ">stack", ">spilled", ">max block", "occupancy"});
  std::vector<std::string> notes;
  for (const Review& review : reviews) {
    table.add(table_row(review));
    if (!review.exact) notes.push_back(estimate_note(review));
  }
  const auto named =
      std::ranges::find_if(reviews, [](const Review& review) { return review.resources.has_value(); });
  if (named != reviews.end()) fmt::print("kernel {}\n", printable(named->kernel));
  table.print();

  for (const Review& review : reviews) {
    for (const Finding& finding : review.findings) print_finding(review, finding, to_string(finding.verdict));
    for (const Finding& warning : review.warnings) print_finding(review, warning, "warning");
    for (const std::string& gap : review.unchecked) {
      const auto has_gap = [&](const Review& other) { return std::ranges::count(other.unchecked, gap) > 0; };
      const std::string note =
          fmt::format("Not checked{}: {}.",
                      std::ranges::all_of(reviews, has_gap) ? "" : " for " + review.target.name, gap);
      if (std::ranges::count(notes, note) == 0) notes.push_back(note);
    }
  }
  if (!notes.empty()) fmt::print("\n{}\n", fmt::join(notes, "\n"));
}

Json reviews_json(const std::vector<Review>& reviews) {
  JsonArray results;
  for (const Review& review : reviews) {
    results.push_back(JsonObject{{"target", review.target.name},
                                 {"kernel", review.kernel},
                                 {"verdict", to_string(review.verdict())},
                                 {"exact", review.exact},
                                 {"compiler", review.compiler},
                                 {"resources", resources_json(review)},
                                 {"findings", to_json(review.findings)},
                                 {"warnings", to_json(review.warnings)},
                                 {"unchecked", to_json(review.unchecked)}});
  }
  return JsonObject{{"results", results}};
}

}  // namespace kernfit::cli
