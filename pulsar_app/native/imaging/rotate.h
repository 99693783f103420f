// The rotate90 operation. It moves bytes, so it sees a pixel only as a few words.
#pragma once

#include "common/device.h"
#include "imaging/tiles.h"

namespace pulsar::imaging {

template <class Word>
struct Rotation {
  Tiles tiles;  // of the output
  int64_t words;
  bool clockwise;
  const Word* in;  // [images, tiles.width, tiles.height, words]
  Word* out;       // [images, tiles.height, tiles.width, words]

  // Where the output pixel in this row and column comes from, and where it goes.
  PULSAR_FN const Word* source(int64_t image, int row, int column) const {
    const int from_row = clockwise ? tiles.width - 1 - column : column;
    const int from_column = clockwise ? row : tiles.height - 1 - row;
    return in + ((image * tiles.width + from_row) * tiles.height + from_column) * words;
  }

  PULSAR_FN Word* target(int64_t image, int row, int column) const {
    return out + ((image * tiles.height + row) * tiles.width + column) * words;
  }

  // How far the source moves from one output row to the next, and from one column to the next.
  PULSAR_FN int64_t row_step() const { return clockwise ? words : -words; }
  PULSAR_FN int64_t column_step() const { return -row_step() * tiles.height; }
};

// Word is uint8_t, uint16_t or uint32_t.
template <class Word>
void rotate(const Cpu&, const Rotation<Word>&);
template <class Word>
void rotate(const Cuda&, const Rotation<Word>&);

}  // namespace pulsar::imaging
