question: Which of the eight DTCWT sub-bands, alone, outlines fluid best?
bundle: fluid_seg
settings: {use_layers: false}  # as in the paper
arms:
  L1: {channels: L1}
  L2: {channels: L2}
  d1: {channels: d1}
  d2: {channels: d2}
  d3: {channels: d3}
  d4: {channels: d4}
  d5: {channels: d5}
  d6: {channels: d6}
paper:
  source: The fluid paper's Figure 6, a box plot without figures
  finding: The two low-pass bands beat the six directions, and L1 has a high sensitivity at the lowest FPR.
