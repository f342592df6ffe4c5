#include <fmt/format.h>

#include "cli/command.h"
#include "cli/doctor.h"
#include "cli/output.h"
#include "cli/shared_flags.h"

namespace kernfit::cli {
namespace {

ExitCode run(const Arguments& arguments) {
  arguments.expect_no_positional();
  const std::vector<Diagnosis> results = examine(measurement_options(arguments));
  const bool ready = std::ranges::count(results, Diagnosis::Status::Failed, &Diagnosis::status) == 0;
  if (arguments.has("json")) {
    JsonArray checks;
    for (const Diagnosis& result : results) {
      checks.push_back(JsonObject{{"check", result.check},
                                  {"status", to_string(result.status)},
                                  {"detail", result.detail},
                                  {"remedy", result.remedy}});
    }
    print_json(JsonObject{{"ready", ready}, {"checks", checks}});
  } else {
    for (const Diagnosis& result : results) {
      fmt::print("{:<9}{:<19}{}\n", to_string(result.status), result.check, result.detail);
      if (!result.remedy.empty()) fmt::print("{:<28}remedy: {}\n", "", result.remedy);
    }
    fmt::print(
        "\n{}\n",
        ready ? "This set-up can tune."
              : "This set-up cannot measure. 'kernfit doctor --target NAME' checks that it can predict.");
  }
  return ready ? kDone : kBrokenEnvironment;
}

}  // namespace

Subcommand doctor_command() {
  return {"doctor", "", "check that this set-up can tune, and say how to mend it",
          with_remote_flags(
              {{"target", "NAME", "check that this board can be tuned for, if need be by prediction"},
               device_flag(),
               nvrtc_flag()}),
          run};
}

}  // namespace kernfit::cli
