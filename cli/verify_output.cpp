#include "cli/verify_output.h"

#include <algorithm>
#include <set>

#include "cli/output.h"
#include "core/arithmetic.h"
#include "core/occupancy.h"
#include "core/terminal.h"
#include "core/text.h"
#include "kernels/verify/launch_limits.h"

namespace kernfit::cli {
namespace {

/// Beyond these, the text gives a count, and --json the rest.
constexpr std::size_t kMostRows = 10;
constexpr std::size_t kMostRemarks = 40;

const std::vector<std::string> kResourceHeadings = {"target", "verdict",  ">registers", ">shared bytes",
                                                    ">stack", ">spilled", ">max block", "occupancy"};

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
         verification.findings.empty() && verification.block_known
             ? fmt::format("{:.0f}%, {}", 100 * occupancy.fraction, counted(occupancy.blocks, "block"))
             : "-"});
  }
  row.resize(8, "-");
  return row;
}

void print_remark(const Remark& remark, bool names_kernels) {
  const Finding& finding = *remark.finding;
  const std::string line = finding.line > 0 ? fmt::format(":{}", finding.line) : "";
  print_out("\n{}{} on {}{}: {}\n", finding.file.empty() ? "" : printable(finding.file) + line + ": ",
            remark.is_warning ? "warning" : to_string(finding.verdict), remark.result->target.name,
            names_kernels ? remark.kernels() : "", finding.message);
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
          {"blocks_per_sm", verification.block_known ? Json(occupancy.blocks) : Json()},
          {"occupancy", verification.block_known ? Json(occupancy.fraction) : Json()}};
}

Json verification_json(const Verification& verification) {
  JsonObject json{{"target", verification.target.name},
                  {"kernel", verification.kernel},
                  {"verdict", to_string(verification.verdict())},
                  {"exact", verification.exact},
                  {"compiler", verification.compiler},
                  {"resources", resources_json(verification)},
                  {"findings", to_json(verification.findings)},
                  {"warnings", to_json(verification.warnings)},
                  {"unchecked", to_json(verification.unchecked)}};
  if (!verification.file.empty()) json["file"] = verification.file;
  if (!verification.symbol.empty()) json["symbol"] = verification.symbol;
  if (!verification.image.empty()) json["image"] = verification.image;
  if (const SourceLine& place = verification.launched_at; place.line > 0)
    json["launch"] = JsonObject{{"file", place.file}, {"line", place.line}};
  return json;
}

/// Such as "loads sm_80", or "compiles the PTX for compute_75".
std::string image_note(const Verification& result) {
  return fmt::format("{} {} {}.", result.target.name,
                     result.image.starts_with("sm_") ? "loads the code for" : "compiles the PTX for",
                     result.image);
}

void print_one_kernel(const std::vector<Verification>& results) {
  const auto named =
      std::ranges::find_if(results, [](const Verification& result) { return result.resources.has_value(); });
  if (named != results.end()) print_out("kernel {}\n", printable(named->kernel));
  Table table(kResourceHeadings);
  for (const Verification& result : results) table.add(table_row(result));
  table.print();
  for (const Verification& result : results) {
    if (!result.image.empty()) print_out("{}\n", image_note(result));
  }
}

void print_totals(const std::vector<Verification>& results) {
  struct Totals {
    std::string target;
    std::array<std::int64_t, 3> counts{};
    std::set<std::string> images;
  };
  std::vector<Totals> totals;
  for (const Verification& result : results) {
    auto found = std::ranges::find(totals, result.target.name, &Totals::target);
    if (found == totals.end()) found = totals.insert(found, {result.target.name});
    const std::size_t without_findings = result.warnings.empty() ? 0 : 1;
    ++found->counts.at(result.findings.empty() ? without_findings : 2);
    if (!result.image.empty()) found->images.insert(result.image);
  }
  Table table({"target", ">valid", ">warned", ">rejected", "images"});
  for (const auto& [target, counts, images] : totals) {
    table.add({target, std::to_string(counts[0]), std::to_string(counts[1]), std::to_string(counts[2]),
               images.empty() ? "-" : joined(images, ", ")});
  }
  table.print();
}

/// The largest share of a limit that a kernel takes. A launch bound is the author's choice, so it is no limit
/// here.
double pressure_of(const Verification& result, const KernelResources& kernel) {
  const auto share = [](std::int64_t used, std::int64_t allowed) {
    return static_cast<double>(used) / static_cast<double>(std::max<std::int64_t>(allowed, 1));
  };
  const Target& target = result.target;
  return std::max(
      {share(kernel.registers, target.registers_per_thread), share(kernel.stack, target.stack_per_thread),
       share(block_registers(kernel.registers, product(result.launch.block)), target.registers_per_block),
       share(saturating_add(kernel.static_shared, result.launch.dynamic_shared), target.shared_per_block)});
}

void print_worst(const std::vector<Verification>& results) {
  std::vector<std::pair<std::tuple<bool, bool, double, std::int64_t>, const Verification*>> ranked;
  for (const Verification& result : results) {
    if (const auto& kernel = result.resources)
      ranked.push_back(
          {{!result.findings.empty(), !result.warnings.empty(), pressure_of(result, *kernel), kernel->stack},
           &result});
  }
  if (ranked.empty()) return;
  std::ranges::stable_sort(ranked, std::greater(), [](const auto& entry) { return entry.first; });
  std::vector<std::string> headings = kResourceHeadings;
  headings.emplace_back("kernel");
  Table table(headings);
  for (const auto& [rank, result] : std::span(ranked).first(std::min(ranked.size(), kMostRows))) {
    std::vector<std::string> row = table_row(*result);
    row.push_back(
        printable(result->kernel) +
        (result->launched_at.line > 0 ? fmt::format(", launched at line {}", result->launched_at.line) : ""));
    table.add(std::move(row));
  }
  print_out("\n{}", ranked.size() > kMostRows
                        ? fmt::format("The {} of {} that are nearest to a limit:\n", kMostRows, ranked.size())
                        : "");
  table.print();
}

}  // namespace

std::string Remark::kernels() const {
  if (result->kernel.empty()) return "";
  return ", in " + printable(result->kernel) + (count > 1 ? fmt::format(" and {} more", count - 1) : "");
}

std::vector<Remark> remarks_of(const std::vector<Verification>& results) {
  std::vector<Remark> remarks;
  std::map<std::tuple<std::string_view, bool, std::string_view, int, std::string_view>, std::size_t> places;
  for (const Verification& result : results) {
    for (const bool is_warning : {false, true}) {
      for (const Finding& finding : is_warning ? result.warnings : result.findings) {
        const auto [place, is_new] = places.try_emplace(
            {result.target.name, is_warning, finding.file, finding.line, finding.message}, remarks.size());
        if (is_new) remarks.push_back({&result, &finding, is_warning, 0});
        ++remarks[place->second].count;
      }
    }
  }
  return remarks;
}

std::vector<std::string> unchecked_notes(const std::vector<Verification>& results) {
  std::set<std::string_view> targets;
  std::vector<std::string_view> gaps;
  std::map<std::string_view, std::set<std::string_view>> targets_with;
  for (const Verification& result : results) {
    targets.insert(result.target.name);
    for (const std::string& gap : result.unchecked) {
      if (!targets_with.contains(gap)) gaps.push_back(gap);
      targets_with[gap].insert(result.target.name);
    }
  }
  return mapped(gaps, [&](std::string_view gap) {
    return fmt::format("Not checked{}: {}.",
                       targets_with[gap] == targets ? "" : " for " + joined(targets_with[gap], ", "), gap);
  });
}

void print_verifications(const std::vector<Verification>& results) {
  std::set<std::string_view> targets;
  std::set<std::pair<std::string_view, std::string_view>> kernels;
  std::vector<std::string> notes;
  for (const Verification& result : results) {
    targets.insert(result.target.name);
    if (!result.symbol.empty()) kernels.emplace(result.file, result.symbol);
    if (!result.exact && std::ranges::count(notes, estimate_note(result)) == 0)
      notes.push_back(estimate_note(result));
  }
  const bool is_one_kernel = kernels.size() <= 1 && targets.size() == results.size();
  if (is_one_kernel) {
    print_one_kernel(results);
  } else {
    print_totals(results);
    print_worst(results);
  }

  std::vector<Remark> remarks = remarks_of(results);
  if (!is_one_kernel) std::ranges::stable_sort(remarks, {}, &Remark::is_warning);
  for (const Remark& remark : std::span(remarks).first(std::min(remarks.size(), kMostRemarks)))
    print_remark(remark, !is_one_kernel);
  if (remarks.size() > kMostRemarks)
    print_out("\n--json and --sarif list {} more.\n", remarks.size() - kMostRemarks);

  std::ranges::move(unchecked_notes(results), std::back_inserter(notes));
  if (const std::size_t count = notes.size(); count > kMostRemarks) {
    notes.resize(kMostRemarks);
    notes.push_back(fmt::format("--json and --sarif list {} more.", count - kMostRemarks));
  }
  if (!notes.empty()) print_out("\n{}\n", fmt::join(notes, "\n"));
}

void print_verifications_json(const std::vector<Verification>& results) {
  // One at a time, since a large library has tens of thousands.
  print_out(R"({{"results": [)");
  for (const Verification& result : results)
    print_out("{}{}", &result == results.data() ? "" : ", ", json_text(verification_json(result)));
  print_out("]}}\n");
}

}  // namespace kernfit::cli
