// Links: kernfit_interop

#include "core/files.h"
#include "core/target_catalog.h"
#include "interop/autotvm/carry_over.h"
#include "kernfit/errors.h"
#include "tuner/log/json_lines.h"
#include "tuner/log/text_forms.h"

// NOLINTNEXTLINE(readability-identifier-naming): libFuzzer's name
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  using namespace kernfit;
  static const TemporaryFolder folder;
  static const Target target = find_target("jetson-nano");
  const std::filesystem::path path = folder.path() / "log";
  write_file(path, {data, size});
  try {
    if (is_autotvm_log(path)) {
      StartCollector collector;
      read_autotvm_log(path, [&](const AutoTvmRecord& record) {
        collector.take(record);
        if (record.block) overflows_of(*record.block, target);
      });
      return 0;
    }
    read_json_lines(path, [](const Json& line, std::int64_t /*number*/) {
      const std::string written =
          std::visit([](const auto& read) { return json_line(read); }, read_log_line(line));
      return !written.empty();
    });
  } catch (const InputError&) {
    return 0;
  }
  return 0;
}
