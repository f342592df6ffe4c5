#include "interop/t1/recording.h"

#include <algorithm>
#include <array>
#define ZLIB_CONST
#include <zlib.h>

#include "core/files.h"
#include "core/hash.h"
#include "core/text.h"
#include "interop/t1/entry.h"
#include "interop/t1/ktt_results.h"

namespace kernfit::t1 {
namespace {

constexpr std::size_t kLargestFile = std::size_t{1} << 30;

constexpr std::array<std::pair<std::string_view, Verdict>, 6> kInvalidities = {
    {{"correct", Verdict::Valid},
     {"compile", Verdict::CompileError},
     {"runtime", Verdict::DeviceFault},
     {"correctness", Verdict::WrongResult},
     {"timeout", Verdict::Timeout},
     {"constraints", Verdict::Constraint}}};

std::string unzipped(const std::string& bytes, const std::string& file) {
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(bytes.data()),
                  .avail_in = static_cast<uInt>(bytes.size())};
  if (inflateInit2(&stream, 16 + MAX_WBITS) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  std::string text;
  std::vector<Bytef> chunk(std::size_t{1} << 18);
  for (int status = Z_OK; status != Z_STREAM_END || stream.avail_in > 0;) {
    // Parallel compressors write one member after another.
    if (status == Z_STREAM_END) inflateReset(&stream);
    stream.next_out = chunk.data();
    stream.avail_out = static_cast<uInt>(chunk.size());
    status = inflate(&stream, Z_NO_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END)
      throw input_error("{} is a damaged or truncated gzip file", file);
    text.append(reinterpret_cast<const char*>(chunk.data()), chunk.size() - stream.avail_out);
    if (text.size() > kLargestFile) throw input_error("{} unzips to more than the limit of 1 GiB", file);
  }
  return text;
}

/// The microseconds in a unit of time, or `absent` if the unit is missing or empty.
double microseconds_in(const std::optional<Entry>& unit, double absent) {
  const std::string name = unit ? lower_case(unit->text()) : "";
  if (!unit || name.empty()) return absent;
  // Published files spell it "miliseconds".
  if (name == "ms" || name.starts_with("mil")) return 1e3;
  if (name == "us" || name == "µs" || name.starts_with("micro")) return 1;
  if (name == "ns" || name.starts_with("nano")) return 1e-3;
  if (name == "s" || name.starts_with("sec")) return 1e6;
  unit->refuse(fmt::format("'{}' is no unit of time", printable(name)));
}

/// Empty where Kernel Tuner has put the name of an error in the time's place.
std::optional<double> time_us_of(const Entry& result, double unit_us) {
  for (const Entry& measurement : result.elements_at("measurements")) {
    // The second is KTT's name for it.
    const std::string name = name_key(measurement.at("name").text());
    if (name != "time" && name != "totalduration") continue;
    const std::optional<Entry> value = measurement.find("value");
    if (!value || (value->json().is_string() && !parse_number(value->text()))) return std::nullopt;
    return value->number() * microseconds_in(measurement.find("unit"), unit_us);
  }
  const std::optional<Entry> times = result.find("times");
  const std::vector<Entry> runs = times ? times->elements_at("runtimes") : std::vector<Entry>();
  if (runs.empty()) result.refuse("a correct result needs a measurement named 'time', or times.runtimes");
  double sum = 0;
  for (const Entry& run : runs) sum += run.number();
  return sum / static_cast<double>(runs.size()) * unit_us;
}

std::variant<Measurement, Verdict> timed(double time_us) {
  // Older files mark a failure with a time of 1e20.
  if (time_us <= 0 || time_us >= 1e15) return Verdict::DeviceFault;
  return Measurement{time_us};
}

std::variant<Measurement, Verdict> answer_of(const Entry& result, double unit_us) {
  const auto names = mapped(kInvalidities, [](const auto& known) { return known.first; });
  const auto name = std::ranges::find(names, result.at("invalidity").choice(names));
  const Verdict verdict = kInvalidities.at(static_cast<std::size_t>(name - names.begin())).second;
  if (verdict != Verdict::Valid) return verdict;
  return timed(time_us_of(result, unit_us).value_or(0));
}

/// Reads an entry of Kernel Tuner's cache. Its older releases put an error's name in the time's place.
std::variant<Measurement, Verdict> cached_answer_of(const Entry& entry) {
  const Entry outcome = entry.find("__error__") ? entry.at("__error__") : entry.at("time");
  if (!outcome.json().is_string() || parse_number(outcome.text())) return timed(outcome.number() * 1e3);
  if (outcome.text() == "InvalidConfig") return Verdict::Constraint;
  return outcome.text() == "CompilationFailedConfig" ? Verdict::CompileError : Verdict::DeviceFault;
}

/// Empty for a config that is not in the space.
std::optional<std::vector<std::int64_t>> point_of(const Entry& configuration, const Space& space) {
  std::vector<std::int64_t> point;
  for (const Knob& knob : space.knobs) {
    std::optional<std::int64_t> value = knob.values[0];
    if (const auto given =
            knob.values.size() > 1 ? configuration.at(knob.name) : configuration.find(knob.name)) {
      const Json& json = given->json();
      value = json.is_string()  ? knob.value_for(given->text())
              : json.is_int64() ? knob.value_for(json.get_int64())
                                : knob.value_for(given->number());
      if (!value && json.is_string() && parse_number(given->text())) value = knob.value_for(given->number());
      // KTT's XML has them as words.
      if (!value && (json == "true" || json == "false"))
        value = knob.value_for(std::int64_t{json == "true" ? 1 : 0});
    }
    if (!value) return std::nullopt;
    point.push_back(*value);
  }
  return point;
}

}  // namespace

Recording::Recording(const std::filesystem::path& path, Space space) : space_(std::move(space)) {
  std::string bytes = read_file(path, kLargestFile);
  if (bytes.starts_with("\x1f\x8b")) bytes = unzipped(bytes, path);
  if (bytes.starts_with("version https://git-lfs"))
    throw input_error("{} is a Git LFS pointer; run 'git lfs pull'", path.string());
  digest_ = kernfit::digest({bytes});
  bytes = plain_text(bytes);
  // Kernel Tuner closes its cache only when a run ends well.
  if (trim(bytes).ends_with("},") && contains(bytes, R"("tune_params_keys")")) bytes += "}}";
  Json json =
      trim(bytes).starts_with('<') ? t4_of_ktt_xml(bytes, path) : parse_lenient_json(std::move(bytes), path);
  const Entry root(json, path);
  if (is_ktt_json(root)) json = t4_of_ktt_json(root);
  const std::optional<Entry> cache = root.find("cache");
  const std::optional<Entry> metadata = root.find("metadata");
  const double unit_us = microseconds_in(metadata ? metadata->find("timeunit") : std::nullopt, 1e3);
  const Entry results = cache ? *cache : root.at("results");
  for (const Entry& result : cache ? results.members() : results.elements()) {
    if (auto point = point_of(cache ? result : result.at("configuration"), space_))
      answers_.emplace(std::move(*point), cache ? cached_answer_of(result) : answer_of(result, unit_us));
  }
  if (answers_.empty()) results.refuse("none is for a config of this problem");
}

Outcome<Measurement> Recording::look_up(const Config& config) const {
  const auto point = space_.values_of(config);
  const auto answer = point ? answers_.find(*point) : answers_.end();
  if (answer == answers_.end())
    return reject(Verdict::Constraint, "the recording has no result for this config");
  if (const auto* verdict = std::get_if<Verdict>(&answer->second))
    return reject(*verdict, fmt::format("recorded with the invalidity '{}'", invalidity_of(*verdict)));
  return std::get<Measurement>(answer->second);
}

std::string_view invalidity_of(Verdict verdict) {
  for (const auto& [name, known] : kInvalidities) {
    if (known == verdict) return name;
  }
  // What the verifier finds, the other tuners learn from the compiler or from a failed launch.
  return verdict == Verdict::HostSideAccess || verdict == Verdict::Unsupported ? "compile" : "runtime";
}

}  // namespace kernfit::t1
