
#include <algorithm>

#include "cli/output.h"
#include "core/arithmetic.h"
#include "core/occupancy.h"
#include "core/terminal.h"
#include "core/text.h"
#include "kernels/verify/launch_limits.h"

namespace kernfit::cli {
namespace {

struct Occupancy {
  std::int64_t blocks = 0;
  /// The share of an SM's warps that are resident.
  double fraction = 0;
};

Occupancy occupancy_of(const Verification& verification, const KernelResources& kernel) {
  const std::int64_t threads = product(verification.launch.block);
  const std::int64_t blocks =
      resident_blocks(verification.target, threads, kernel.registers,
                      saturating_add(kernel.static_shared, verification.launch.dynamic_shared));
  return {blocks, static_cast<double>(blocks * round_up(threads, 32)) /
                      static_cast<double>(verification.target.threads_per_sm)};
}

std::vector<std::string> table_row(const Verification& verification) {
  std::vector<std::string> row = {verification.target.name, std::string(to_string(verification.verdict())) +
                                                                (verification.exact ? "" : "*")};
  if (const auto& kernel = verification.resources) {
    const Occupancy occupancy = occupancy_of(verification, *kernel);
    row.insert(
        row.end(),
        {std::to_string(kernel->registers),
         fmt::format("{} of {}", saturating_add(kernel->static_shared, verification.launch.dynamic_shared),
                     verification.target.shared_per_block),
         std::to_string(kernel->stack),
         verification.spill_bytes ? std::to_string(*verification.spill_bytes) : "-",
         std::to_string(largest_block(*kernel, verification.target)),
         verification.findings.empty()
             ? fmt::format("{:.0f}%, {}", 100 * occupancy.fraction, counted(occupancy.blocks, "block"))
             : "-"});
  }
  row.resize(8, "-");
  return row;
}

void print_finding(const Verification& verification, const Finding& finding, std::string_view label) {
  std::string place =
      finding.file.empty()
          ? ""
          : printable(finding.file) + (finding.line > 0 ? fmt::format(":{}: ", finding.line) : ": ");
  print_out("\n{}{} on {}: {}\n", place, label, verification.target.name, finding.message);
  if (!finding.fix.empty()) print_out("  fix: {}\n", finding.fix);
}

std::string estimate_note(const Verification& verification) {
  return fmt::format("* An estimate for {}: it has CUDA {}, and this was compiled with {}.",
                     verification.target.name, cuda_version_text(verification.target.cuda),
                     verification.compiler);
}

Json resources_json(const Verification& verification) {
  if (!verification.resources) return nullptr;
  const KernelResources& kernel = *verification.resources;
  const Occupancy occupancy = occupancy_of(verification, kernel);
  return {{"registers", kernel.registers},
          {"static_shared", kernel.static_shared},
          {"dynamic_shared", verification.launch.dynamic_shared},
          {"stack", kernel.stack},
          {"spill_bytes", verification.spill_bytes ? Json(*verification.spill_bytes) : Json()},
          {"constant_memory", kernel.constant_memory},
          {"parameters", kernel.parameter_bytes},
          {"max_block", largest_block(kernel, verification.target)},
          {"blocks_per_sm", occupancy.blocks},
          {"occupancy", occupancy.fraction}};
}

}  // namespace

void print_verifications(const std::vector<Verification>& verifications) {
  Table table(
      {"target", "verdict", ">registers", ">shared bytes", ">stack", ">spilled", ">max block", "occupancy"});
  std::vector<std::string> notes;
  for (const Verification& verification : verifications) {
    table.add(table_row(verification));
    if (!verification.exact) notes.push_back(estimate_note(verification));
  }
  const auto named = std::ranges::find_if(
      verifications, [](const Verification& verification) { return verification.resources.has_value(); });
  if (named != verifications.end()) print_out("kernel {}\n", printable(named->kernel));
  table.print();

  for (const Verification& verification : verifications) {
    for (const Finding& finding : verification.findings)
      print_finding(verification, finding, to_string(finding.verdict));
    for (const Finding& warning : verification.warnings) print_finding(verification, warning, "warning");
    for (const std::string& gap : verification.unchecked) {
      const auto has_gap = [&](const Verification& other) {
        return std::ranges::count(other.unchecked, gap) > 0;
      };
      const std::string note = fmt::format(
          "Not checked{}: {}.",
          std::ranges::all_of(verifications, has_gap) ? "" : " for " + verification.target.name, gap);
      if (std::ranges::count(notes, note) == 0) notes.push_back(note);
    }
  }
  if (!notes.empty()) print_out("\n{}\n", fmt::join(notes, "\n"));
}

Json verification_json(const Verification& verification) {
  return {{"target", verification.target.name},
          {"kernel", verification.kernel},
          {"verdict", to_string(verification.verdict())},
          {"exact", verification.exact},
          {"compiler", verification.compiler},
          {"resources", resources_json(verification)},
          {"findings", to_json(verification.findings)},
          {"warnings", to_json(verification.warnings)},
          {"unchecked", to_json(verification.unchecked)}};
}

}  // namespace kernfit::cli
