// Wherever two logs disagree, a merge takes the greatest, or the least, in an order that ranks all rows. That
// is what makes it commutative, associative and idempotent.

#include "tuner/log/record_writer.h"

#include "core/json.h"
#include "core/text.h"
#include "measure/compile/compiler.h"
#include "tuner/log/stored_kernel.h"

namespace kernfit {
namespace {

constexpr const char* kContext = R"sql(
INSERT INTO contexts (workload, device, toolchain, mode, core_workload, target) VALUES (?, ?, ?, ?, ?, ?)
ON CONFLICT DO UPDATE SET core_workload = min(core_workload, ?5), target = min(target, ?6) RETURNING id)sql";

constexpr const char* kTrial = R"sql(
INSERT INTO trials (context, source_hash, created,
                    updated, config, verdict, findings, confirmed, time_us, spread_us, replays, control_us, scale, board)
VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)
ON CONFLICT DO UPDATE SET (updated, config, verdict, findings, confirmed, time_us, spread_us, replays, control_us, scale, board)
  = (excluded.updated, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?14)
WHERE {} {} {})sql";

constexpr const char* kAge =
    "UPDATE trials SET created = ?3 WHERE context = ?1 AND source_hash = ?2 AND created > ?3";

constexpr const char* kHeldKernel = R"sql(
SELECT schedule, plan, source, cubin FROM kernels JOIN trials ON trial = id WHERE context = ?1 AND source_hash = ?2)sql";

constexpr const char* kKernel = R"sql(
INSERT OR REPLACE INTO kernels SELECT id, ?3, ?4, ?5, ?6 FROM trials WHERE context = ?1 AND source_hash = ?2)sql";

/// How much a row's outcome counts, from 0 to 3. A wrong result is final. A finalist's time, a fault or a
/// hang on the GPU outweighs a quick time, and that outweighs a rejection that may have been the machine's
/// doing, such as a lack of memory or a slow compiler.
std::string standing_of(std::string_view table) {
  return fmt::format(R"sql((CASE WHEN {0}.verdict = 'wrong_result' THEN 3
    WHEN {0}.verdict = 'timeout' AND instr({0}.findings, '{1}') THEN 0
    WHEN {0}.confirmed OR {0}.verdict IN ('device_fault', 'timeout') THEN 2 ELSE {0}.verdict = 'valid' END))sql",
                     table, kCompileTimeout);
}

auto rank_of(const StoredKernel& kernel) {
  return std::tuple(kernel.has_digest, kernel.cubin, kernel.schedule, json_text(to_json(kernel.plan)),
                    kernel.source);
}

std::string rank_of(std::string_view table) {
  return fmt::format(
      "({1}, {0}.updated, -ifnull({0}.time_us, 0), {0}.verdict, {0}.findings, {0}.config, "
      "ifnull({0}.spread_us, -1), "
      "ifnull({0}.replays, -1), ifnull({0}.control_us, -1), ifnull({0}.scale, -1), ifnull({0}.board, 0), "
      "{0}.confirmed)",
      table, standing_of(table));
}

/// To twelve digits, so that a number comes back the same from text, whose parser may miss the last bit.
double rounded(double value) { return parse_number(fmt::format("{:.12g}", value)).value_or(value); }

/// Readies the statement for another run, with these values from parameter `first` on.
template <class... Values>
void rebind(SQLite::Statement& statement, int first, const Values&... values) {
  statement.tryReset();
  (statement.bind(first++, values), ...);
}

}  // namespace

RecordWriter::RecordWriter(SQLite::Database& database)
    : context_(database, kContext),
      new_trial_(database, fmt::format(kTrial, standing_of("excluded"), ">=",
                                       // A hang is tried again only under a longer limit.
                                       standing_of("trials") + " OR trials.verdict = 'timeout'")),
      merged_trial_(database, fmt::format(kTrial, rank_of("excluded"), ">", rank_of("trials"))),
      age_(database, kAge),
      held_kernel_(database, kHeldKernel),
      kernel_(database, kKernel) {}

void RecordWriter::add(const Record& record, const StoredKernel* kernel) { put(new_trial_, record, kernel); }

void RecordWriter::merge(const Record& record, const StoredKernel* kernel) {
  rebind(age_, 1, put(merged_trial_, record, kernel), record.source_hash, record.created);
  age_.exec();
}

std::int64_t RecordWriter::put(SQLite::Statement& trial, const Record& record, const StoredKernel* kernel) {
  const Context& place = record.context;
  rebind(context_, 1, place.workload, place.device, place.toolchain, std::string(to_string(place.mode)),
         place.core_workload, place.target);
  context_.executeStep();
  const std::int64_t context = context_.getColumn(0).getInt64();
  context_.reset();

  const auto* time = std::get_if<Measurement>(&record.outcome);
  rebind(trial, 1, context, record.source_hash, record.created, record.updated);
  rebind(trial, 5, json_text(to_json(record.config)), std::string(to_string(record.verdict())),
         time != nullptr ? "[]" : json_text(to_json(std::get<Rejection>(record.outcome).findings)),
         record.confirmed ? 1 : 0);
  if (time != nullptr) {
    rebind(trial, 9, rounded(time->time_us), rounded(time->spread_us), time->replays,
           rounded(time->control_us), rounded(time->scale), time->board);
  } else {
    for (int parameter = 9; parameter <= trial.getBindParameterCount(); ++parameter) trial.bind(parameter);
  }
  trial.exec();

  if (kernel != nullptr) put_kernel(context, record, *kernel);
  return context;
}

void RecordWriter::put_kernel(std::int64_t context, const Record& record, const StoredKernel& kernel) {
  const std::string& workload = record.context.workload;
  rebind(held_kernel_, 1, context, record.source_hash);
  const auto held = held_kernel_.executeStep() ? kernel_in_row(held_kernel_, workload) : std::nullopt;
  held_kernel_.reset();
  if (held && rank_of(*held) >= rank_of(kernel)) return;
  rebind(kernel_, 1, context, record.source_hash, kernel.schedule, plan_column(kernel, workload),
         kernel.source);
  kernel_.bind(6, kernel.cubin.data(), static_cast<int>(kernel.cubin.size()));
  kernel_.exec();
}

}  // namespace kernfit
