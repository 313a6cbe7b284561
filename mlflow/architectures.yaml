question: Does Trans-UNet outline fluid better than other U-Nets?
bundle: fluid_seg
settings: {channels: plain, use_layers: false}  # as in the paper
arms:
  unet: {"network_def::_target_": octwave.networks.comparison.UNet}
  attention-unet: {"network_def::_target_": octwave.networks.comparison.AttentionUNet}
  trans-unet: {}
  r2u-net: {"network_def::_target_": octwave.networks.comparison.R2UNet}
  unet-3plus: {"network_def::_target_": octwave.networks.comparison.UNet3Plus}
  swin-unet: {"network_def::_target_": octwave.networks.comparison.SwinUNet}
  trans-unet-uwu: {"network_def::taps": 4}  # ours: the ERM paper's units in place of max-pooling
paper:
  source: The fluid paper's Table 1, on validation
  finding: Trans-UNet is best. Three further networks are only cited there, not described, and are left out here.
  figures:
    unet: {Dice: 0.7941, Jaccard: 0.6228}
    attention-unet: {Dice: 0.8159, Jaccard: 0.6124}
    trans-unet: {Dice: 0.8259, Jaccard: 0.7278}
    r2u-net: {Dice: 0.8131, Jaccard: 0.7054}
    unet-3plus: {Dice: 0.7091, Jaccard: 0.3155}
    swin-unet: {Dice: 0.7321, Jaccard: 0.4318}
