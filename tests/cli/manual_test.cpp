// Runs the manual's commands. CONTRIBUTING.md gives the conventions.

#include <gtest/gtest.h>

#include <cctype>

#include "core/text.h"
#include "tests/support/stand_in_gpu.h"

namespace kernfit::test {
namespace {

namespace fs = std::filesystem;

const fs::path kRoot = KERNFIT_SOURCE_DIR;

std::vector<std::string> pages() {
  std::vector<std::string> found = {"README.md"};
  std::error_code absent;
  for (const fs::directory_entry& page : fs::directory_iterator(kRoot / "docs", absent)) {
    if (page.path().extension() == ".md") found.push_back("docs/" + page.path().filename().string());
  }
  return found;
}

/// Numbers and the widths of columns depend on the compiler and the machine.
std::string wording_of(std::string_view text) {
  std::string wording(text);
  std::erase_if(wording, [](unsigned char letter) {
    return std::isdigit(letter) != 0 || std::isspace(letter) != 0 || letter == '.';
  });
  return wording;
}

ProgramResult run_line(const Workspace& here, std::string_view line) {
  return run_program(here.command({"bash", "-c", "exec 2>&1; " + std::string(line)}),
                     Patience::lasting(std::chrono::minutes(5)));
}

void run_console_block(const Workspace& here, const std::vector<std::string_view>& lines) {
  std::string output;
  for (const std::string_view line : lines) {
    if (!line.starts_with("$ ")) {
      EXPECT_TRUE(contains(wording_of(output), wording_of(line))) << "'" << line << "' is not in:\n"
                                                                  << output;
      continue;
    }
    const ProgramResult result = run_line(here, line.substr(2));
    output = result.output;
    EXPECT_TRUE(result.status == 0 || result.status == 1) << line << "\n" << output;
  }
}

/// The reader's GPU and files, as stand-ins.
class ReadersMachine {
 public:
  ReadersMachine() {
    here_.set("PATH", this_program().parent_path().string() + ":" + environment("PATH"));
    use_test_driver(here_);
    for (const char* name : {"resnet50.onnx", "model.onnx"}) save_zero_model(here_, name);
    save_zeros(here_, "image.npy", DType::F32, kZeroModelInput);
    fs::create_directory(here_.path("samples"));
    save_zeros(here_, "samples/0.npy", DType::F32, kZeroModelInput);
    save_zeros(here_, "w.npy", DType::F16, {1, 768, 768});
    here_.set("board", "unused");
    for (const char* name : {"kernfit.db", "last-month.db"}) here_.write(name, "");
  }

  /// Commands for boards, and benchmarks, only have their flags and their scripts checked.
  void try_line(std::string_view line, bool is_benchmark) const {
    if (line.starts_with("build/bin/")) line.remove_prefix(std::string_view("build/bin/").size());
    for (const std::string_view word : split_words(line)) {
      if (!word.starts_with("scripts/") && !word.starts_with("bench/") && !word.starts_with("configs/"))
        continue;
      EXPECT_TRUE(fs::exists(kRoot / split(word, ',').front())) << line;
    }
    if (!line.starts_with("kernfit ") && !line.starts_with("kernfit-run ")) return;
    std::string command(line.substr(0, line.find(" #")));
    const std::string_view action = split_words(line).at(1);
    if (is_benchmark || contains(line, "--remote")) {
      command += " --help";
    } else if (action == "tune") {
      command += " --trials 2";
    } else if (contains(line, "--refine")) {
      command = command.substr(0, command.find("--refine")) + "--refine 1s";
    } else if (action == "build" && !contains(line, ".onnx")) {
      // Only the stand-in model can be tuned on the test driver.
      command += " --allow-untuned";
    }
    const ProgramResult result = run_line(here_, command);
    EXPECT_EQ(result.status, 0) << command << "\n" << result.output;
  }

 private:
  Workspace here_;
};

/// Each `kernfit ...` in running text, with the flags that it names.
void check_inline_commands(const Workspace& here, std::string_view text) {
  for (std::size_t at = text.find("`kernfit "); at != std::string::npos;
       at = text.find("`kernfit ", at + 1)) {
    const std::string_view command = between(text.substr(at), "`", "`");
    const std::vector<std::string_view> words = split_words(command);
    const std::string help = here.run({std::string(words.at(1)), "--help"}).out;
    EXPECT_FALSE(help.empty()) << command;
    for (const std::string_view word : words)
      EXPECT_TRUE(!word.starts_with("--") || contains(help, word)) << command;
  }
}

class Manual : public testing::TestWithParam<std::string> {};

TEST_P(Manual, CommandsPrintWhatIsShownAndLinksLeadSomewhere) {
  Workspace here;
  here.set("PATH", this_program().parent_path().string() + ":" + environment("PATH"));
  fs::create_directory_symlink(kRoot / "configs", here.path("configs"));
  const ReadersMachine readers;
  const fs::path page = kRoot / GetParam();
  const std::string text = read_text_file(page);

  constexpr std::string_view kFence = "\n```";
  for (std::size_t open = text.find(kFence); open != std::string::npos;) {
    const std::size_t body = text.find('\n', open + 1);
    const std::size_t close = text.find(kFence, body);
    ASSERT_NE(close, std::string::npos);
    const std::string header = text.substr(open, body - open);
    const std::string block = text.substr(body + 1, close - body);
    const std::string_view name = between(header, "title=\"", "\"");
    if (!name.empty()) here.write(std::string(name), block);
    if (header.ends_with("`console")) run_console_block(here, split(block, '\n'));
    for (const std::string_view line : split(header.ends_with("`sh") ? block : std::string_view(), '\n'))
      readers.try_line(line, page.filename() == "performance.md");
    open = text.find(kFence, close + 1);
  }
  check_inline_commands(here, text);
  for (std::size_t link = text.find("]("); link != std::string::npos; link = text.find("](", link + 1)) {
    if (text[link - 1] == '[') continue;  // A lambda.

    const std::string path = text.substr(link + 2, text.find_first_of(")#", link) - link - 2);
    EXPECT_TRUE(path.starts_with("http") || fs::exists(page.parent_path() / path)) << path;
  }
}

INSTANTIATE_TEST_SUITE_P(Pages, Manual, testing::ValuesIn(pages()),
                         [](const auto& page) { return name_key(fs::path(page.param).stem().string()); });

}  // namespace
}  // namespace kernfit::test
