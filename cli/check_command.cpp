#include <algorithm>
#include <cmath>

#include "cli/building.h"
#include "cli/command.h"
#include "cli/jit.h"
#include "cli/quantizing.h"
#include "cli/reference.h"
#include "cli/shared_flags.h"
#include "cli/work.h"
#include "core/terminal.h"
#include "core/text.h"
#include "runtime/run/printing.h"

namespace kernfit::cli {
namespace {

struct Difference {
  /// Of reals, the relative L2 error, with what is not finite taken as 0. Of integers, the share that differ.
  double error = 0;
  /// What makes it wrong at any tolerance; empty for nothing.
  std::string fault;

  [[nodiscard]] bool exceeds(double tolerance) const { return !fault.empty() || error > tolerance; }
};

/// Whether either is NaN or infinite, and the other is not the same.
bool is_lost(double have, double want) {
  if (std::isfinite(have) && std::isfinite(want)) return false;
  return have != want && !(std::isnan(have) && std::isnan(want));
}

/// Masked scores would outweigh all others, so inside a model they only have to stay masked.
Difference difference_of(const HostTensor& found, const HostTensor& expected, bool has_masks = false) {
  if (found.shape != expected.shape)
    return {1, fmt::format("it is {}, and the reference {}", found.type_text(), expected.type_text())};
  const bool is_exact = is_integer(expected.dtype) || expected.dtype == DType::Bool;
  double off = 0;
  double whole = 0;
  std::int64_t lost = 0;
  for (std::int64_t i = expected.elements(); i-- > 0;) {
    const double want = expected.at(i);
    const double have = found.at(i);
    if (has_masks && is_masking(want) && have < 0) continue;
    if (is_lost(have, want)) ++lost;
    if (!std::isfinite(want)) continue;
    off +=
        is_exact ? static_cast<double>(have != want) : std::pow((std::isfinite(have) ? have : 0) - want, 2);
    whole += is_exact ? 1 : want * want;
  }
  const double share = whole > 0 ? off / whole : off;
  return {is_exact ? share : std::sqrt(share),
          lost == 0 ? ""
                    : fmt::format("{} of its {} values are NaN or infinite, unlike the reference's", lost,
                                  expected.elements())};
}

/// One for each row of a classifier's scores. Empty for outputs of another kind.
std::vector<std::int64_t> top_classes(const std::vector<HostTensor>& outputs) {
  const HostTensor& scores = outputs.front();
  if (outputs.size() > 1 || !expr::is_real(scores.dtype) || scores.shape.size() < 2 || scores.shape[1] < 2 ||
      scores.elements() != scores.shape[0] * scores.shape[1])
    return {};
  const std::vector<double> values = scores.numbers();
  std::vector<std::int64_t> classes;
  for (auto row = values.begin(); row != values.end(); row += scores.shape[1])
    classes.push_back(std::max_element(row, row + scores.shape[1]) - row);
  return classes;
}

double tolerance_for(const Bundle& bundle, const Arguments& arguments) {
  if (const auto text = arguments.text("tolerance")) {
    const double given = parse_number(*text).value_or(-1);
    if (given >= 0 && std::isfinite(given)) return given;
    throw input_error("--tolerance takes a number of 0 or more, such as 1e-3, not '{}'", printable(*text));
  }
  double tolerance = 1e-4;
  for (const Bundle::Layer& layer : bundle.layers) {
    if (layer.dtype() == "f16" || layer.dtype() == "tf32") tolerance = std::max(tolerance, 2e-2);
    if (layer.dtype() == "bf16") tolerance = std::max(tolerance, 1e-1);
    if (layer.dtype().ends_with('8')) tolerance = 0.25;
  }
  return tolerance;
}

/// Layers are matched by their last node, or in bundles of early releases by name. A generated kernel may lay
/// its result out otherwise in another type, so it is left out.
std::optional<std::string> first_bad_layer(Session& session, Reference& reference, const Tensors& sample,
                                           double tolerance) {
  const auto output_of = [](const Bundle::Layer& layer) {
    return std::ranges::find(layer.operands, "output", &Bundle::Operand::name);
  };
  const bool has_nodes = std::ranges::any_of(session.bundle().layers,
                                             [](const Bundle::Layer& layer) { return !layer.nodes.empty(); });
  const auto key_of = [&](const Bundle::Layer& layer) {
    return has_nodes && !layer.nodes.empty() ? layer.nodes.back() : layer.name;
  };
  std::map<std::string, HostTensor> expected;
  reference.run(sample, [&](const Bundle::Layer& layer) {
    if (const auto output = output_of(layer); output != layer.operands.end())
      expected.try_emplace(key_of(layer), reference.session().read(*output));
  });
  std::optional<std::string> first;
  session.run_host(in_order(session.bundle(), sample, false), [&](const Bundle::Layer& layer) {
    const auto output = output_of(layer);
    // A layer that writes planes has no twin in that order.
    if (first || output == layer.operands.end() || layer.workload.ends_with("layout=nchw")) return;
    const auto twin = expected.extract(key_of(layer));
    if (twin && twin.mapped().elements() == output->elements &&
        difference_of(session.read(*output), twin.mapped(), true).exceeds(tolerance))
      first = layer.name;
  });
  return first;
}

std::string writer_of(const Bundle& bundle, std::size_t output) {
  for (const Bundle::Step& step : bundle.steps) {
    for (const Bundle::Argument& argument : step.arguments) {
      if (argument.region == Bundle::Region::Output && std::cmp_equal(argument.value, output))
        return bundle.layers[step.layer].name;
    }
  }
  return "";
}

class Checker {
 public:
  Checker(Bundle bundle, ModelSource& model, const Arguments& arguments)
      : tolerance_(tolerance_for(bundle, arguments)),
        reference_(model, model_options(arguments), arguments),
        device_(local_gpu(arguments)),
        worst_(bundle.outputs.size()) {
    if (arguments.has("jit")) {
      if (!device_) throw EnvironmentError("--jit needs a GPU here; without it, the bundle is emulated");
      bundle = with_jit(std::move(bundle), *device_, arguments);
    }
    try {
      if (device_) require_suited(bundle, device_->report());
    } catch (const EnvironmentError& error) {
      print_err("note: the bundle is emulated, since {}\n", error.what());
      device_.reset();
    }
    is_emulated_ = !device_;
    if (is_emulated_) device_ = emulator_for(bundle);
    session_ = std::make_unique<Session>(std::move(bundle), *device_);
  }

  [[nodiscard]] const Bundle& bundle() const { return session_->bundle(); }
  [[nodiscard]] bool has_passed() const { return !bad_layer_; }

  void add(const Tensors& sample) {
    const std::vector<HostTensor> found = session_->run_host(in_order(bundle(), sample, false));
    const std::vector<HostTensor> expected = reference_.run(sample);
    if (mapped(bundle().outputs, &Bundle::Tensor::name) !=
        mapped(reference_.session().bundle().outputs, &Bundle::Tensor::name))
      throw InputError("the bundle is not of this model: their outputs have other names");
    ++samples_;
    if (found.empty()) return;
    const std::vector<std::int64_t> ours = top_classes(found);
    const std::vector<std::int64_t> theirs = top_classes(expected);
    for (std::size_t row = 0; row < std::min(ours.size(), theirs.size()); ++row, ++classified_)
      agreeing_ += ours[row] == theirs[row] ? 1 : 0;
    for (std::size_t i = 0; i < found.size(); ++i) {
      const Difference difference = difference_of(found[i], expected[i]);
      worst_[i] = {std::max(worst_[i].error, difference.error),
                   worst_[i].fault.empty() ? difference.fault : worst_[i].fault};
      if (difference.exceeds(tolerance_) && !bad_layer_)
        bad_layer_ =
            first_bad_layer(*session_, reference_, sample, tolerance_).value_or(writer_of(bundle(), i));
    }
  }

  void add(const Samples& samples) {
    for (const std::filesystem::path& file : samples.files()) {
      const Tensors sample = samples.read(file);
      blaming(file.string(), [&] { add(sample); });
    }
  }

  [[nodiscard]] Json json() const {
    JsonArray outputs;
    for (const auto& [error, fault] : worst_)
      outputs.push_back(
          JsonObject{{"name", bundle().outputs[outputs.size()].name}, {"error", error}, {"fault", fault}});
    return {{"passed", has_passed()},
            {"outputs", outputs},
            {"first_bad_layer", bad_layer_ ? Json(*bad_layer_) : Json()},
            {"tolerance", tolerance_},
            {"samples", samples_},
            {"top_class_agreement", classified_ > 0 ? Json(real(agreeing_) / real(classified_)) : Json()},
            {"mode", is_emulated_ ? "emulated" : "measured"}};
  }

  void print() const {
    Table table({"output", ">error", ""});
    for (std::size_t i = 0; const Difference& difference : worst_) {
      table.add(
          {printable(bundle().outputs[i++].name), fmt::format("{:.2e}", difference.error),
           difference.fault.empty() && difference.exceeds(tolerance_) ? "too large" : difference.fault});
    }
    table.print();
    print_out("\n{} on {}, at a tolerance of {:g}. The bundle ran {}, and the f32 reference {}.\n",
              has_passed() ? "Passed" : "Failed", counted(samples_, "sample"), tolerance_,
              is_emulated_ ? "in the emulator" : "on " + device_->report().name, reference_.place());
    if (classified_ > 0)
      print_out("The top class agrees in {} of {}.\n", agreeing_, counted(classified_, "row"));
    if (bad_layer_) print_out("The first layer that goes wrong is {}.\n", printable(*bad_layer_));
  }

 private:
  double tolerance_;
  Reference reference_;
  std::unique_ptr<Device> device_;
  bool is_emulated_ = false;
  std::unique_ptr<Session> session_;
  /// By output, over all samples.
  std::vector<Difference> worst_;
  std::int64_t samples_ = 0;
  std::int64_t classified_ = 0;
  std::int64_t agreeing_ = 0;
  std::optional<std::string> bad_layer_;
};

/// Unless it needs scales, the samples only test it: whether they widen layers is a choice of the build that
/// is being checked.
Bundle bundle_of(const Arguments& arguments, Tensors first) {
  if (!arguments.has("bundle")) {
    ModelOptions options = model_options(arguments);
    if (needs_calibration(arguments.positional().front(), options) || arguments.has("save-qdq"))
      options = sampled_options(arguments);
    return Building(arguments, options, &first).finish_here(!local_gpu(arguments));
  }
  refuse_building_flags(
      arguments, {"samples", "image-size", "image-mean", "image-scale", "nms-boxes", "nms-data", "nvrtc"});
  return read_bundle(arguments.required("bundle"));
}

ExitCode run(const Arguments& arguments) {
  const std::vector<std::string>& work = arguments.positional();
  if (work.size() != 1 || !is_model_file(work.front()) || is_bundle(work.front()))
    throw InputError("name one ONNX model, and a bundle of it with --bundle");
  if (arguments.has("samples") && arguments.has("input"))
    throw InputError("give --samples or --input, not both");
  if (arguments.has("emulate") && arguments.has("jit")) throw InputError("give --emulate or --jit, not both");
  ModelSource model(work.front());
  std::optional<Samples> samples;
  if (arguments.has("samples")) samples.emplace(arguments, model.inputs(), model_options(arguments).shapes);
  Tensors first = samples ? samples->read(samples->files().front())
                          : inputs_of(arguments.all("input"), model.input_names());
  Checker checker(bundle_of(arguments, first), model, arguments);
  if (first.empty()) {
    print_err("note: the inputs are random; real ones, with --samples or --input, tell more\n");
    for (const Bundle::Tensor& input : checker.bundle().inputs) first[input.name] = random_tensor(input);
  }
  samples ? checker.add(*samples) : checker.add(first);
  arguments.has("json") ? print_json(checker.json()) : checker.print();
  return checker.has_passed() ? kDone : kRejected;
}

}  // namespace

Subcommand check_command() {
  std::vector<Flag> flags = local_building_flags();
  std::ranges::find(flags, "samples", &Flag::name)->help =
      "the inputs to compare on, as .npz or .npy files or pictures";
  flags.insert(flags.begin(),
               {{"bundle", "FILE", "the bundle to check; by default the model is built as 'run' builds it"},
                {"input", "NAME=FILE", "an input, as .npy, .npz or ONNX .pb; may be repeated", true},
                {"tolerance", "X",
                 "the largest relative L2 error (default 1e-4; 2e-2 with f16 or tf32 layers, 0.1 with bf16, "
                 "0.25 with 8 bits)"},
                {"emulate", "", "run on the CPU even if there is a GPU"},
                jit_flag(),
                {"device", "N", "which GPU to use (default 0)"}});
  return {"check", "MODEL", "compare a model's bundle with the model in FP32", flags, run};
}

}  // namespace kernfit::cli
