// `kernfit run BUNDLE` for boards: it needs only the driver.

#include "core/board_flags.h"
#include "core/interrupts.h"
#include "core/npy.h"
#include "core/terminal.h"
#include "runtime/run/run_bundle.h"

namespace kernfit::cli {
namespace {

void run(std::span<char*> words) {
  set_interrupt_policy(OnInterrupt::Die);
  RunOptions options;
  std::string path;

  CLI::App app("Runs a bundle on this machine's GPU.", "kernfit-run");
  app.option_defaults()->take_last();
  app.add_option("BUNDLE", path, "the file that 'kernfit build' wrote");
  app.add_option("--input", options.inputs, "an input tensor; may be repeated")
      ->type_name("NAME=FILE.npy")
      ->take_all();
  app.add_option("--output", options.output, "the folder for the outputs")->type_name("DIR");
  app.add_flag("--bench", options.bench, "time the model; inputs that are not given are random");
  app.add_option("--device", options.device, "the GPU's number")
      ->transform(whole_number("--device", 0, INT32_MAX));
  app.add_flag("--json", options.json, "print JSON");
  if (!parse_flags(app, words)) return;
  if (app.count("BUNDLE") == 0) throw InputError("name one bundle; see --help");
  Bundle bundle = read_bundle(path);
  Tensors given = read_inputs(options.inputs, input_names(bundle), read_npy);
  run_on_gpu(std::move(bundle), std::move(given), options);
}

}  // namespace
}  // namespace kernfit::cli

int main(int count, char** words) {
  try {
    kernfit::cli::run({words, words + count});
    return 0;
  } catch (const std::exception& error) {
    kernfit::print_err("kernfit-run: {}\n", error.what());
    return dynamic_cast<const kernfit::InputError*>(&error) != nullptr ? 2 : 3;
  }
}
