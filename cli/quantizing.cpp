#include "cli/quantizing.h"

#include <algorithm>
#include <cmath>
#include <ranges>

#include "cli/progress_display.h"
#include "cli/reference.h"
#include "cli/work.h"
#include "core/files.h"
#include "core/text.h"
#include "kernels/gemm/mma_table.h"
#include "model/lowering/lower_model.h"
#include "model/onnx/read_onnx.h"
#include "model/quantization/calibration.h"
#include "runtime/run/printing.h"

namespace kernfit::cli {
namespace {

/// Fewer say too little about the ranges.
constexpr std::int64_t kLeastSamples = 8;
constexpr std::size_t kMostNamedLayers = 8;

/// The batch may be any.
void require_usable(const Tensors& sample, const std::vector<DeclaredTensor>& inputs) {
  bool varies = false;
  for (const DeclaredTensor& input : inputs) {
    const HostTensor& tensor = sample.at(input.name);
    const auto fits = [](const DeclaredTensor::Dim& dim, std::int64_t size) {
      return dim.size.value_or(size) == size;
    };
    if (input.dims &&
        (input.dims->size() != tensor.shape.size() ||
         !std::ranges::equal(std::views::drop(*input.dims, 1), std::views::drop(tensor.shape, 1), fits)))
      throw input_error("its '{}' is {}, which is not the shape that the model declares",
                        printable(input.name), tensor.type_text());
    const std::vector<double> values = tensor.numbers();
    if (std::ranges::any_of(values, [](double value) { return std::isnan(value); }))
      throw input_error("its '{}' has NaN", printable(input.name));
    varies |= std::ranges::adjacent_find(values, std::not_equal_to()) != values.end();
  }
  if (!varies) throw InputError("it is constant, and calibration needs real inputs");
}

void require_enough(const Samples& samples, const std::vector<DeclaredTensor>& inputs,
                    const std::string& folder) {
  std::int64_t count = 0;
  for (const std::filesystem::path& file : samples.files()) {
    if (count >= kLeastSamples) return;
    const Tensors sample = samples.read(file);
    blaming(file.string(), [&] { require_usable(sample, inputs); });
    const Shape& shape = sample.at(inputs.front().name).shape;
    count += shape.size() > 1 ? shape.front() : 1;
  }
  if (count < kLeastSamples)
    throw input_error("--samples: {} has {}, and calibration needs at least {}; a few hundred are usual",
                      folder, counted(count, "sample"), kLeastSamples);
}

void observe(Calibration& calibration, const Samples& samples, ModelSource& model,
             const ModelOptions& options, const Arguments& arguments) {
  const std::vector<std::string> values = calibration.values();
  model.observe(values);
  Reference reference(model, options, arguments);
  print_line(fmt::format("note: calibrating on {} in f32 {}", counted(std::ssize(samples.files()), "file"),
                         reference.place()));
  ProgressDisplay display;
  const auto started = std::chrono::steady_clock::now();
  for (std::size_t done = 0; const std::filesystem::path& file : samples.files()) {
    const Tensors sample = samples.read(file);
    blaming(file.string(), [&] {
      require_usable(sample, model.inputs());
      for (std::size_t i = 0; const HostTensor& elements : reference.run(sample))
        calibration.observe(values[i++], elements);
    });
    display.show(++done, samples.files().size(), std::chrono::steady_clock::now() - started);
  }
}

}  // namespace

bool needs_calibration(const std::string& work, const ModelOptions& options) {
  if (!options.asks_for_8_bits()) return false;
  const auto is_quantised = [](const Node& node) {
    return contains(node.op, "uantizeLinear") || contains(node.op, "QLinear") || contains(node.op, "Integer");
  };
  return kind_of_work(work) == WorkKind::BuiltinModel ||
         (is_model_file(work) && std::ranges::none_of(read_onnx(work).nodes, is_quantised));
}

void calibrate(const Arguments& arguments, const Samples& samples, ModelOptions& options,
               const Tensors& constants) {
  const std::string& path = arguments.positional().front();
  const std::optional<std::string> saved = arguments.text("save-qdq");
  if (std::error_code ignored; saved && std::filesystem::equivalent(*saved, path, ignored))
    throw input_error("--save-qdq: {} is the model itself", *saved);
  ModelSource model(path);
  if (model.inputs().empty()) throw InputError("--samples: the model has no input");
  require_enough(samples, model.inputs(), arguments.required("samples"));
  Graph graph = read_onnx(path);
  ModelOptions of_the_rest = options;
  for (const auto& constant : constants) of_the_rest.shapes.erase(constant.first);
  lowering::bind_constants(graph, constants);
  const auto calibration =
      blaming(path, [&] { return std::make_shared<Calibration>(std::move(graph), of_the_rest); });
  if (!calibration->values().empty()) observe(*calibration, samples, model, options, arguments);
  const auto kept = calibration->finish();
  options.calibration = calibration;
  options.qdq = std::make_shared<const QdqPlan>(calibration->plan());
  print_line(fmt::format("note: {} quantised", counted(std::ssize(options.qdq->weights), "layer")));
  for (const auto& [reason, layers] : kept) print_line("note: " + kept_in_f16(reason, layers));
  save_qdq(arguments, *options.qdq);
}

void save_qdq(const Arguments& arguments, const QdqPlan& plan) {
  if (const std::optional<std::string> saved = arguments.text("save-qdq"))
    write_file(*saved,
               blaming("--save-qdq", [&] { return quantized_onnx(arguments.positional().front(), plan); }));
}

std::string kept_in_f16(std::string_view reason, std::span<const std::string> layers) {
  const std::size_t named = std::min(layers.size(), kMostNamedLayers);
  return fmt::format("in f16, since {}: {}{}", reason, fmt::join(layers.first(named), ", "),
                     layers.size() > named ? fmt::format(" and {} more", layers.size() - named) : "");
}

ModelOptions in_f16(ModelOptions options) {
  if (size_of(options.dtype.value_or(DType::I8)) == 1) options.dtype = DType::F16;
  for (auto& rule : options.layer_dtypes) rule.second = size_of(rule.second) == 1 ? DType::F16 : rule.second;
  options.qdq.reset();
  options.calibration.reset();
  return options;
}

bool fall_back_to_f16(const std::vector<const Tunable*>& layers, const Target& target,
                      ModelOptions& options) {
  for (const Tunable* layer : layers) {
    const auto* operation = dynamic_cast<const Operation*>(layer);
    if (operation == nullptr || gemm::has_instructions_for(operation->roofline().dtype, target)) continue;
    print_line(fmt::format("note: {} has no instructions for {}, so the model runs in f16", target.name,
                           is_integer(operation->roofline().dtype) ? "int8" : "fp8"));
    options = in_f16(options);
    return true;
  }
  return false;
}

}  // namespace kernfit::cli
