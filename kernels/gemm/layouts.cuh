#pragma once

#include "kernels/ptx/elements.cuh"

// Where the rows, columns and terms of a group's matrix product lie in an operator's tensors. A routine's
// parameters name one of these as their Layout.

namespace kf {

struct Place {
  unsigned index;
  bool exists;
};

// A convolution: each pixel holds the channels of all groups.
struct ChannelsLast {};

template <class P>
KF_DEVICE Place output_place(ChannelsLast, unsigned group, unsigned pixel, unsigned column) {
  return {pixel * P::kOutChannels + group * P::kColumns + column, true};
}

template <class P>
KF_DEVICE unsigned bias_index(ChannelsLast, unsigned group, unsigned column) {
  return group * P::kColumns + column;
}

// A batch of whole matrices, one after another, with one bias for all.
struct Matrices {};

template <class P>
KF_DEVICE Place output_place(Matrices, unsigned group, unsigned row, unsigned column) {
  return {(group * P::kPixels + row) * P::kColumns + column, true};
}

template <class P>
KF_DEVICE unsigned bias_index(Matrices, unsigned, unsigned column) {
  return column;
}

template <class P>
KF_DEVICE Place weight_place(Matrices, unsigned group, unsigned column, unsigned term) {
  const unsigned within = P::kWeightsByTerm ? term * P::kColumns + column : column * P::kTerms + term;
  return {group * (P::kColumns * P::kTerms) + within, true};
}

// A transposed convolution. Each row is a cell of kPhasesY by kPhasesX output pixels, and the columns are the
// channels of each of those. Every pixel of a cell takes its own taps of the filter, so that no product is
// with a zero between two inputs.
struct SubPixels {};

template <class P>
KF_DEVICE Place output_place(SubPixels, unsigned group, unsigned cell, unsigned column) {
  const unsigned phase = column / P::kPhaseChannels;
  const unsigned image = cell / (P::kOutHeight * P::kOutWidth);
  const unsigned y = cell / P::kOutWidth % P::kOutHeight * P::kPhasesY + phase / P::kPhasesX - P::kCropTop;
  const unsigned x = cell % P::kOutWidth * P::kPhasesX + phase % P::kPhasesX - P::kCropLeft;
  const unsigned pixel = (image * P::kImageHeight + y) * P::kImageWidth + x;
  return {pixel * P::kImageChannels + group * P::kPhaseChannels + column % P::kPhaseChannels,
          y < P::kImageHeight && x < P::kImageWidth};
}

template <class P>
KF_DEVICE unsigned bias_index(SubPixels, unsigned group, unsigned column) {
  return group * P::kPhaseChannels + column % P::kPhaseChannels;
}

template <class P>
KF_DEVICE Place weight_place(SubPixels, unsigned group, unsigned column, unsigned term) {
  const unsigned phase = column / P::kPhaseChannels;
  const unsigned tap = term / P::kGroupChannels;
  // How far the output pixel lies past the input pixel's own: the filter runs backwards over the input.
  const unsigned down =
      (P::kFilterHeight - 1 - tap / P::kFilterWidth) * P::kDilationY * P::kPhasesY + phase / P::kPhasesX;
  const unsigned right =
      (P::kFilterWidth - 1 - tap % P::kFilterWidth) * P::kDilationX * P::kPhasesX + phase % P::kPhasesX;
  const unsigned r = down / P::kTapSpacingY;
  const unsigned s = right / P::kTapSpacingX;
  const unsigned channel = group * P::kPhaseChannels + column % P::kPhaseChannels;
  return {((channel * P::kTapsY + r) * P::kTapsX + s) * P::kGroupChannels + term % P::kGroupChannels,
          down % P::kTapSpacingY == 0 && right % P::kTapSpacingX == 0 && r < P::kTapsY && s < P::kTapsX};
}

}  // namespace kf
