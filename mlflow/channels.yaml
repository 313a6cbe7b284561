question: Do DTCWT channels outline fluid better than the plain image?
bundle: fluid_seg
settings: {use_layers: false}  # as in the paper
arms:
  plain: {channels: plain}
  concatenate: {channels: concatenate}
  undecimated: {channels: undecimated}
  L1: {channels: L1}  # the paper's best separate band
  two: {channels: two}
  six: {channels: six}
  seven: {channels: seven}
paper:
  source: The fluid paper's Table 3, on validation
  finding: Six channels are best, and edge-based inputs beat context-based ones.
  figures:
    plain: {Dice: 0.8311, Jaccard: 0.7211}
    concatenate: {Dice: 0.8490, Jaccard: 0.7415}
    undecimated: {Dice: 0.6925, Jaccard: 0.6123}
    L1: {Dice: 0.8479, Jaccard: 0.7388}
    two: {Dice: 0.8423, Jaccard: 0.7367}
    six: {Dice: 0.8565, Jaccard: 0.7517}
    seven: {Dice: 0.7947, Jaccard: 0.6644}
