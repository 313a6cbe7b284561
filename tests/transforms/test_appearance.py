import torch

from octwave_transforms import RandOCTTextured, RandTurbidFluidd


def cyst():
    label = torch.zeros(1, 64, 96)
    label[:, 20:40, 30:60] = 1
    return {"image": 0.6 - 0.5 * label, "label": label}


def test_turbid_fluid_stays_darker_than_its_tissue_and_nothing_else_changes():
    transform, inside = RandTurbidFluidd(prob=1, most=0.6).set_random_state(0), []
    for _ in range(30):
        item = cyst()
        image = transform(item)["image"]
        inside.append(image[0, 30, 45].item())
        torch.testing.assert_close(image[:, :16], cyst()["image"][:, :16])
        torch.testing.assert_close(item, cyst())
    assert 0.1 <= min(inside) < 0.15 and 0.35 < max(inside) <= 0.4


def test_a_dry_patch_is_not_made_turbid():
    dry = cyst() | {"label": torch.zeros(1, 64, 96)}
    torch.testing.assert_close(RandTurbidFluidd(prob=1)(dry), dry)


def test_texture_follows_its_seed_and_leaves_the_lesion_in_place():
    item = cyst()
    first, second = (RandOCTTextured(prob=1).set_random_state(3)(item)["image"] for _ in range(2))
    torch.testing.assert_close(first, second)
    torch.testing.assert_close(item, cyst())
    assert first[:, :16].std() > 0.02
    assert first[item["label"] == 0].mean() - first[item["label"] == 1].mean() > 0.4
