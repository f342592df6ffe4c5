#include "verify/binds.h"

#include <algorithm>
#include <optional>

#include "core/text.h"
#include "verify/ptx/data_flow.h"

namespace kernfit {
namespace {

using Names = std::initializer_list<std::string_view>;

constexpr std::string_view kSpreadsOverWarp = "uses instructions that spread over a warp";

bool starts_with_any(std::string_view text, Names prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return text.starts_with(prefix); });
}

bool executes(const PtxKernel& kernel, Names prefixes) {
  return std::ranges::any_of(kernel.instructions,
                             [&](const auto& entry) { return starts_with_any(entry.first, prefixes); });
}

bool reads(const PtxKernel& kernel, Names prefixes) {
  return std::ranges::any_of(kernel.special_registers,
                             [&](const std::string& name) { return starts_with_any(name, prefixes); });
}

/// The line of a plain store that can reach global memory.
std::optional<SourceLine> store_of(const PtxKernel& kernel) {
  for (const auto& [instruction, line] : kernel.instructions) {
    const bool elsewhere = contains(instruction, ".shared") || contains(instruction, ".local") ||
                           contains(instruction, ".param");
    if (starts_with_any(instruction, {"st.", "sust.", "wmma.store"}) && !elsewhere) return line;
  }
  return std::nullopt;
}

/// Another way in which threads (or else blocks) that differ only on an unread axis could tell themselves
/// apart.
std::string_view other_identity(const PtxKernel& kernel, bool threads) {
  if (executes(kernel, {"atom.", "red."})) return "uses atomics, which may hand out the work";
  if (reads(kernel, {"%smid", "%clock", "%globaltimer", "%warpid"})) return "reads where or when it runs";
  if (kernel.calls_unknown_code) return "calls code that cannot be inspected";
  if (!threads) {
    return reads(kernel, {"%cluster"}) || executes(kernel, {"clusterlaunchcontrol", "getctarank"})
               ? "reads its place in a cluster"
               : "";
  }
  if (reads(kernel, {"%lane"})) return "reads its lane id";
  const Names collective = {"mma.",       "wmma.",  "wgmma.", "tcgen05.", "ldmatrix.", "stmatrix.",
                            "movmatrix.", "elect.", "shfl.",  "redux.",   "mbarrier."};
  return executes(kernel, collective) ? kSpreadsOverWarp : "";
}

struct Axis {
  bool of_threads = false;
  char letter = 'x';
  Axes bit = 0;
  /// Unset where it is no constant.
  std::optional<std::int64_t> size;

  [[nodiscard]] std::string index() const {
    return fmt::format("{}.{}", of_threads ? "threadIdx" : "blockIdx", letter);
  }
  [[nodiscard]] std::string extent() const {
    return fmt::format("{}.{}", of_threads ? "blockDim" : "gridDim", letter);
  }
  [[nodiscard]] std::string_view unit() const { return of_threads ? "thread" : "block"; }

  [[nodiscard]] bool is_read_by(const PtxKernel& kernel) const {
    const std::string special = of_threads ? "%tid" : "%ctaid";
    return kernel.special_registers.contains(special) ||
           kernel.special_registers.contains(special + '.' + letter);
  }

  [[nodiscard]] Finding finding(std::string_view problem, const SourceLine& where) const {
    return {.verdict = Verdict::MissingBind,
            .message =
                fmt::format("{} is {}, but {}", extent(), size ? std::to_string(*size) : "computed", problem),
            .fix = fmt::format("use {} to choose each {}'s elements, or launch with {} = 1", index(), unit(),
                               extent()),
            .subject = index(),
            .file = where.file,
            .line = where.line};
  }
};

using Stores = std::optional<std::vector<PtxStore>>;

/// Whether threads that differ only on an unread axis merely store the same values again. A kernel that
/// indexes by thread, and by no axis of blockIdx, is not excused: it covers one block's elements whatever its
/// launch.
bool repeats_harmlessly(const PtxKernel& kernel, const Stores& stores) {
  const bool reads_block_index = reads(kernel, {"%ctaid"});
  return stores && !stores->empty() && std::ranges::all_of(*stores, [&](const PtxStore& store) {
           return !store.updates && (reads_block_index || ((store.address | store.value) & kThreadAxes) == 0);
         });
}

void check_unread(const PtxKernel& kernel, const Stores& stores, const Axis& axis, Verification& result) {
  const std::optional<SourceLine> store = store_of(kernel);
  std::string_view doubt = other_identity(kernel, axis.of_threads);
  if (doubt == kSpreadsOverWarp && axis.letter == 'x' && axis.size == 32) return;
  if (doubt.empty() && !store) doubt = "stores nothing";
  // A size that is computed may well be 1.
  if (!axis.size && (!doubt.empty() || result.launched_at.line == 0 || axis.letter != 'x')) return;
  if (doubt.empty() && repeats_harmlessly(kernel, stores)) doubt = "only stores the same values again";
  Finding finding = axis.finding("the kernel never reads " + axis.index(), store.value_or(kernel.start));
  finding.message += doubt.empty() ? fmt::format(", so those {}s repeat each other's stores", axis.unit())
                                   : fmt::format("; that may be meant, since it {}", doubt);
  (doubt.empty() && axis.size ? result.findings : result.warnings).push_back(std::move(finding));
}

void check_races(const PtxModule& ptx, const std::vector<PtxStore>& stores, const Axis& axis,
                 Verification& result) {
  std::optional<Finding> doubtful;
  for (const PtxStore& store : stores) {
    const bool differs = store.updates || (store.value & axis.bit) != 0;
    if (!store.is_global || !differs || ((store.address | store.selected) & axis.bit) != 0) continue;
    Finding finding = axis.finding(
        fmt::format("the address of a store does not depend on {}, so those {}s {}", axis.index(),
                    axis.unit(),
                    store.updates ? "race to update one element" : "store different values to one element"),
        ptx.origin_of(store.line));
    finding.fix += "; for a sum, use atomicAdd";
    if (axis.size && (store.guard & axis.bit) == 0 && !store.optional)
      return result.findings.push_back(std::move(finding));
    if (!doubtful) doubtful = std::move(finding);
  }
  if (!doubtful || (!axis.size && (result.launched_at.line == 0 || axis.letter != 'x'))) return;
  doubtful->message += ", if several get there";
  result.warnings.push_back(std::move(*doubtful));
}

}  // namespace

void check_binds(const PtxModule& ptx, const PtxKernel& kernel, const KnownLaunch& launch,
                 Verification& result) {
  const Stores stores = stores_of(ptx.statements(result.symbol));
  if (!stores)
    result.unchecked.emplace_back("binds by data flow: the kernel's branches could not be followed");
  for (unsigned i = 0; i < 6; ++i) {
    const Axis axis{i < 3, "xyz"[i % 3], 1U << i, (i < 3 ? launch.block : launch.grid).at(i % 3)};
    if (axis.size && *axis.size <= 1) continue;
    if (!axis.is_read_by(kernel)) {
      check_unread(kernel, stores, axis, result);
    } else if (stores) {
      check_races(ptx, *stores, axis, result);
    }
  }
}

}  // namespace kernfit
