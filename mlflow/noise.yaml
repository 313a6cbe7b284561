question: Do DTCWT channels help on noisy scans, and by more than denoising alone?
bundle: fluid_seg
settings: {use_layers: false}  # as in the paper
arms:
  plain-80: {noise_std: 80, channels: plain}
  denoised-80: {noise_std: 80, channels: denoised}
  two-80: {noise_std: 80, channels: two}
  six-80: {noise_std: 80, channels: six}
  seven-80: {noise_std: 80, channels: seven}
  plain-160: {noise_std: 160, channels: plain}
  denoised-160: {noise_std: 160, channels: denoised}
  two-160: {noise_std: 160, channels: two}
  six-160: {noise_std: 160, channels: six}
  seven-160: {noise_std: 160, channels: seven}
baselines: [plain-80, plain-160]
paper:
  source: The fluid paper's Table 4, on validation
  finding: All three edge-based inputs beat the simple image at both deviations, and six channels are best.
  figures:
    plain-80: {Dice: 0.6856, Jaccard: 0.5283}
    two-80: {Dice: 0.7330, Jaccard: 0.5849}
    six-80: {Dice: 0.7693, Jaccard: 0.6242}
    seven-80: {Dice: 0.7061, Jaccard: 0.6036}
    plain-160: {Dice: 0.6225, Jaccard: 0.4663}
    two-160: {Dice: 0.6503, Jaccard: 0.5059}
    six-160: {Dice: 0.6705, Jaccard: 0.5124}
    seven-160: {Dice: 0.6554, Jaccard: 0.4955}
