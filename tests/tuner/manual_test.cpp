// Runs the manual's `console` blocks. CONTRIBUTING.md gives the conventions.

#include <gtest/gtest.h>

#include <cctype>

#include "core/text.h"
#include "tests/support/programs.h"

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

void run_block(const Workspace& here, const std::vector<std::string_view>& lines) {
  std::string output;
  for (const std::string_view line : lines) {
    if (!line.starts_with("$ ")) {
      EXPECT_TRUE(contains(wording_of(output), wording_of(line))) << "'" << line << "' is not in:\n"
                                                                  << output;
      continue;
    }
    const ProgramResult result =
        run_program(here.command({"sh", "-c", "exec 2>&1; " + std::string(line.substr(2))}),
                    Patience::lasting(std::chrono::minutes(5)));
    output = result.output;
    EXPECT_TRUE(result.status == 0 || result.status == 1) << line << "\n" << output;
  }
}

class Manual : public testing::TestWithParam<std::string> {};

TEST_P(Manual, CommandsPrintWhatIsShownAndLinksLeadSomewhere) {
  Workspace here;
  here.set("PATH", this_program().parent_path().string() + ":" + environment("PATH"));
  fs::create_directory_symlink(kRoot / "configs", here.path("configs"));
  const fs::path page = kRoot / GetParam();
  const std::string text = read_text_file(page);

  constexpr std::string_view kFence = "\n```";
  for (std::size_t open = text.find(kFence); open != std::string::npos;) {
    const std::size_t body = text.find('\n', open + 1);
    const std::size_t close = text.find(kFence, body);
    ASSERT_NE(close, std::string::npos);
    const std::string header = text.substr(open, body - open);
    const std::string block = text.substr(body + 1, close - body);
    if (const std::string_view name = between(header, "title=\"", "\""); !name.empty())
      here.write(std::string(name), block);
    if (header.ends_with("`console")) run_block(here, split(block, '\n'));
    open = text.find(kFence, close + 1);
  }
  for (std::size_t link = text.find("]("); link != std::string::npos; link = text.find("](", link + 1)) {
    const std::string path = text.substr(link + 2, text.find_first_of(")#", link) - link - 2);
    EXPECT_TRUE(path.starts_with("http") || fs::exists(page.parent_path() / path)) << path;
  }
}

INSTANTIATE_TEST_SUITE_P(Pages, Manual, testing::ValuesIn(pages()),
                         [](const auto& page) { return name_key(fs::path(page.param).stem().string()); });

}  // namespace
}  // namespace kernfit::test
