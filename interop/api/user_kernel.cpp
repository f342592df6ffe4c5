#include "kernfit/user_kernel.h"

#include <algorithm>

#include "core/json.h"
#include "core/target_catalog.h"
#include "core/text.h"
#include "interop/user_kernel/t1_kernel.h"
#include "measure/rpc/helpers.h"
#include "tuner/tune/tune.h"

namespace kernfit {

/// A UserKernel as T1, so that one reader checks both.
class T1Writer {
 public:
  explicit T1Writer(const UserKernel& kernel) : kernel_(kernel) {}

  t1::Problem read() {
    JsonArray parameters;
    for (const auto& [name, values] : kernel_.parameters_) {
      JsonArray listed;
      for (const KnobValue& value : values)
        std::visit([&](const auto& held) { listed.emplace_back(held); }, value);
      parameters.push_back(JsonObject{
          {"Name", name}, {"Values", listed}, {"Default", listed.empty() ? Json() : listed.front()}});
    }
    for (const UserKernel::Argument& argument : kernel_.arguments_) add(argument);
    const auto axes = [](const std::array<std::string, 3>& sizes) {
      return JsonObject{{"X", sizes[0]}, {"Y", sizes[1]}, {"Z", sizes[2]}};
    };
    const Json json = JsonObject{
        {"ConfigurationSpace",
         JsonObject{{"TuningParameters", parameters}, {"Conditions", to_json(kernel_.conditions_)}}},
        {"KernelSpecification", JsonObject{{"KernelName", kernel_.name_},
                                           {"KernelFile", std::filesystem::absolute(kernel_.file_).string()},
                                           {"CompilerOptions", to_json(kernel_.options_)},
                                           {"LocalSize", axes(kernel_.block_)},
                                           {"GlobalSize", axes(kernel_.grid_)},
                                           {"SharedMemory", kernel_.shared_bytes_},
                                           {"Arguments", arguments_},
                                           {"ReferenceArguments", references_}}}};
    return t1::read_problem(t1::Entry(json, kernel_.name_), {}, t1::Need::Kernel);
  }

 private:
  using Role = UserKernel::Role;

  void add(const UserKernel::Argument& argument) {
    JsonObject json{{"Name", argument.name}, {"Type", argument.type}};
    if (argument.role == Role::Scalar) {
      json.insert({{"MemoryType", "Scalar"}, {"FillValue", argument.value.value_or(0)}});
      arguments_.push_back(json);
      return;
    }
    const std::filesystem::path file =
        folder_.path() / std::to_string(arguments_.size() + references_.size());
    write_file(file, argument.bytes);
    json.insert({{"Size", argument.count}, {"FillType", "BinaryRaw"}, {"DataSource", file.string()}});
    if (argument.role != Role::Expected) {
      json.insert({{"MemoryType", argument.role == Role::Constant ? "Symbol" : "Vector"},
                   {"AccessType", argument.role == Role::Output ? "ReadWrite" : "ReadOnly"}});
      arguments_.push_back(json);
      return;
    }
    const auto output = std::ranges::find(kernel_.arguments_, argument.name, &UserKernel::Argument::name);
    if (output->type != argument.type || output->count != argument.count)
      throw input_error("'{}' holds {} of {}, and what is expected of it {} of {}", printable(argument.name),
                        output->count, output->type, argument.count, argument.type);
    json["TargetName"] = argument.name;
    if (argument.value) json["ValidationThreshold"] = *argument.value;
    references_.push_back(json);
  }

  const UserKernel& kernel_;
  TemporaryFolder folder_;
  JsonArray arguments_;
  JsonArray references_;
};

namespace {

MeasurementOptions measurement_options(const TuneSettings& settings) {
  std::error_code unknown;
  const std::string usual = std::filesystem::exists(KERNFIT_PROGRAM, unknown) ? KERNFIT_PROGRAM : "kernfit";
  const std::string program = settings.program.empty() ? usual : settings.program;
  const auto in_kernfit = [&](Command helper) {
    if (helper.front() == kThisProgram) helper.front() = program;
    return helper;
  };
  MeasurementOptions options{.worker = in_kernfit(worker_helper()),
                             .toolchains = {in_kernfit(compiler_helper())}};
  options.worker.emplace_back("0");
  if (settings.time) options.remotes.deadline = Patience::lasting(*settings.time).deadline;
  if (!settings.target.empty()) options.target = find_target(settings.target);
  for (const std::string& address : settings.remotes)
    options.remotes.addresses.push_back(parse_remote(address));
  if (!settings.key_file.empty()) options.remotes.link.key = read_key_file(settings.key_file);
  return options;
}

}  // namespace

UserKernel& UserKernel::parameter(std::string name, std::vector<KnobValue> values) {
  parameters_.emplace_back(std::move(name), std::move(values));
  return *this;
}

UserKernel& UserKernel::condition(std::string expression) {
  conditions_.push_back(std::move(expression));
  return *this;
}

UserKernel& UserKernel::block(std::string x, std::string y, std::string z) {
  block_ = {std::move(x), std::move(y), std::move(z)};
  return *this;
}

UserKernel& UserKernel::grid(std::string x, std::string y, std::string z) {
  grid_ = {std::move(x), std::move(y), std::move(z)};
  return *this;
}

UserKernel& UserKernel::shared_bytes(std::string dynamic) {
  shared_bytes_ = std::move(dynamic);
  return *this;
}

UserKernel& UserKernel::compiler_option(std::string option) {
  options_.push_back(std::move(option));
  return *this;
}

UserKernel& UserKernel::add(Argument argument) {
  arguments_.push_back(std::move(argument));
  return *this;
}

Tuned UserKernel::tune(const TuneSettings& settings) const {
  if (settings.trials.value_or(1) < 1) throw InputError("trials must be 1 or more");
  const auto kernel = std::make_shared<const T1Kernel>(T1Writer(*this).read());
  TuneOptions options{.trials = settings.trials,
                      .time = settings.time,
                      .search = {settings.seed, parse_strategy(settings.strategy)}};
  adopt_default_budget(*kernel, options);
  MeasurementContext measurement = open_measurement(measurement_options(settings));
  Tuned tuned{.mode = measurement.mode, .notice = kernel->check_notice()};
  TuningLog log(settings.log, LogAccess::Write);
  TaskResult result = kernfit::tune({{kernel}}, std::move(measurement), log, options).tasks.at(0);
  tuned.verdicts = std::move(result.verdicts);
  tuned.cause = std::move(result.cause);
  if (result.best) {
    tuned.best = result.best->config;
    tuned.time_us = result.best->time_us().value_or(0);
  }
  return tuned;
}

}  // namespace kernfit
