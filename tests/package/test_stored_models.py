"""What releases have written of whole models. As in test_stored.py, add examples but never change one."""

import math
from base64 import b64decode
from collections import Counter

import pytest
from test_stored import FINGERPRINT, IDENTITY, KEY, MESSAGE, TENSORS

import lanecrypt as lc
from folder_samples import read_folder, write_folder
from tensor_samples import all_contents

FOLDER = {
    "encrypted/notes/a.txt": (
        "zpgaJbBh41xEH5InI1zhQFrxMtBfL+I/pK9ZAbUhJXDehkhv76hYBvIaKW2kaGS1BuTz4nQettHiISF66eIYYpD17qFiJHYf3M9Vbckkgxbl"
        "PD1x7b/oy0qI+c5ig8pwA6ROnzw="
    ),
    "lanecrypt.key": (
        "LUeoTB7cULXiK42qfIaRt0XvHGUhsVtsZeucjd517J3YugvQhtNWjxchSZVdJJMeP02Zt1z8+8z5kBPCG7dZ9JckuqtUPvX2LsBpsIUGPPWA"
        "FDG6f/oZc3qas/oKEDKz7lCQlTNwypOgCXW9GW15yfn81U/nSbjWUyyolRqO4buQfsckEXeQmNU="
    ),
    "lanecrypt.manifest": (
        "pjLunJprABnZDESGZHO/UHQ1j5Vg0X0DVZMzSCCwLleG3GYurUNWrtaAjCtZcDPmO8TZ1AzTwTKfzTDoQ5ujGmVsUSKfyGsFFF+osoKD1GKH"
        "fGUIBmKcQTrbqBrQ/SCpXa5Q6MaVXq0mi0oNgsaTYwnN7wdG4xRDBWleKuJdz6x9xO5xrBdBPapOUee8hmejVDIY4HXXbsr/vJ0lpIKCrccv"
        "zQ2yDHkaOx0MJH1ARIaW5GWDqENJ/PyupXImjtzL8oOOgAxkd5bbQO3p7rwVORzsomzgC3W7mvRXNTTCDIK/k+wNqEQD/tgaXfHXOCE="
    ),
}
KEY_FILE_FOR_AGE = (
    "YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSAvdTl1eE5ZaERpbDZKTGJUbU8xMGR0djRMcGEwOUc0dlQxQWZQckMvNEVvCno5dXVH"
    "cThGTDJ5cFI5VE0rUVVyOXZyNUNvU3YwaGpwZWJXZGc4YTVnWEUKLS0tIDd0bmhEbXA0NHp4VlU2TXdnM2NkY2dRbk1kY0VFaStRYkIxRDhh"
    "dEJEa3cKr3OW/LphpNbs5bVCrlUqSQMosuDnzm3qHV+DO3xIWKo3RqveIWiqSt88EVg+OgsZZzux9MVLkG/0ewGGeJ0qFwFtMC6b77ox6PJk"
    "d3gCeSB3/k3q/BwW1AxfyoaFsqLHaQ=="
)
TREE = (
    "Kf1w7rj0LbszI/hRAx6xltNqIFcHHIycsRHc6wh2cRVRQOC2lsjn5QYLQp4at1uyhUv/o+aczRPaczcBeSMxt38S7G+ErN0lpJs/w1T3+drX"
    "wZtIDoruFRnJ+IrA+DSzmw3eOmf6/NFNogUYabUJgSmCME6l68knvbIyXgDd7o0jjBOGeWFvcOAn93/bakQW4+g68CuTomhZNludFVxPQ59o"
    "ME4NCAZExAuMB3On+W6mdlKB5vnMGd9YwrOfFaanPqOwhwDTlyz24C1Hkv4nbJqZXs9QfR3yzqFYnhLxkz90agSoLNuY5zczpoq7DhYcgTK3"
    "gFpAAB0i3esaSssruLKeANSiUxbcNa4vPAmN6MjO9QyE8DNPnzbUKISfiby5tKzAXEhdXWibTzl/+ndR23tJma1lLXtmzjULVqFYupB+nrdC"
    "ILYOsbZhVqbKO3U8zpdP3BjYgKmSEXSEaHrfBuHIQ9XbQTcc1BjDrkBSzXScsVRQYy4U6UlALUosZZpXn8EHsG41nLT3HYtYY0l2YjuHsMqE"
    "3sMQX8+Iud58DjtnowATdDem70o1DBHnjlIT1oLMaMLnyvwt4ARrDrPTftpgNEpQm+y5yExAe2kFkAij6Bi+tLf5KmEdEraZYzXFjAy2bVWB"
    "RjSSW7mgVnDKMKFJyITgMbT3tAVPOGL5rOOcuUqd5aaU/9wlWk3qS0hgRoQkiJHchnPzj2EP+duZDXFW5ORK9iZS7BkpsekYz7iXD+crpvCC"
    "HV47IpaibsGJaxrzZxfn5UOqgmU85XTvsivchNtztcG/+vYeSrizqvL4olWVAlZMmsD52nqabIyBcLvcfi6U1wO7PPvR6hE+ngmwwgf9zane"
    "/lsNLib7TxIftQYXUJqcZse5Z8zZc05r+0OCyseEXEOmUxLCBUO6qkCas7BPkuylt0AwOtmvTCL/pHYcuVIGkTtGBWatn5dFHJkxDMY/sCTR"
    "+ExliKpwdherN+2wkSXo/D3ym3ujeINZKNi3Zu9jp3J06q79VaIWigFHTKwkdcnH2OSMh7i4NMeUxo1zZsnDK+FxPUswvoM0R8RtDEmB7zDx"
    "qPafy2+JP6SVOEN+6oeIdWpO7rUCmkACkP6yJ4gxVO6Ux/m7kWq1+S2LHcrnPeCuBpcTRbgDMJpNh7WNtlO1pF7/ELhiimh9TENCBdsgtyAM"
    "ajSUbr0ADdRHrqUVGosyBYB0gUQSoEXyQNU/qlodEs6BBokvHjGGW6peHeYK5F0TOCfZ4vCcFERbgM1VWc2MACkW0+MHqlF3I45bn2x5y7p+"
    "kJaJZa+3nNb0ww=="
)
CHECKPOINT = {
    "lanecrypt.checkpoint": (
        "vp7CqX/6KcjFHEC4akEQ/RFJJ78k0EfGxYjsnUtZkZiJQSSZQxeOz8oHqSqwemM32QJGV6w+ZsyE3BbTFD/xwWtfzFnTxRF7WF7BKMMkZn4u"
        "0GemjjpYxNQFgb3fHcrXDuD11c2bMflIGOfRY5nAgvo6wF6/810eMnec20T/W3Ux7lCMC4NxcIzo7UFn8mYUHE8AiEHfDj7iip6f+KD8qaKG"
        "L4kP741ZqUroKZ+iaSjzncom3120l+TLi9gvSzbbZzlblJi5ZQeZlhr6SAaw4vrdgBVK47ajyErXGCQnMskGRZ9whwYnSX0ngl1+1J2pM9Gv"
        "IulSwA272HMh37SF8k49S5zSAYcy205AThvvTxyw3NN7WseTAkp0/YV+hRfJ3BVqhEc0mcj8NIjbl488mwbGmS3JaTjfv8tsbgWxRwSCcesg"
        "Igjh+GLMEZOXd2mXsrOxzJlTWjSv6lG7MdrZgsSj0KX7jiMxGwN98l/BPdr8gZgNugdI4xcG07tMf8SDdWbrwo+f2B0tBfv3d8/wgfU4p44r"
        "PJbecAl+5asd4xJVM/AYs8ntb5xllfga0icAEN37MF4762cakqlz2YRKENR+erIuP1sX8RGV7qktsPkE+OgSeKZIFj6cXlEvsdDgKhPg/Xc4"
        "F7WTPOgIrDPzY4U4hdAr2fp8/w0etFGrZYaqXrVwAvsUtmN5baoHeYs9S5tZRTXqLLTUiOgUnP99eh4WAkRw9e6/olbrgOnQoqTcZpq8USJU"
        "1b8DipgTEDlivcQCdlNv+EWpqa3u9ByzWqh4GDwEDuZZeMAt3wltD1icCul1uxryhUbhz7GmjXFwSqpv9fXkRTuYgS0tulQiZnUYv+9Exv7w"
        "+iDZCsxeE9Pjh0PQBidRab8b48I/cTDjh36zwWf1cMGl7kmqMRwujTcGKNMypPS1/Huvq8E44T8YP5lBvADByTgdTwYi6nJDmhfJNkZDuE+R"
        "TLX9mMROEd28kwVrT8Veblmwfrp0IUljMCrSYjCGYgq4JvuQypicHbF0+V4wRzXSgjVeo8d7GSTg/7BNd8pMs/4cgz2pBHeiDJ3ikiAMb2WD"
        "ZTE2d751ynk5AJN5Fdts+6P8HN74ZaNepihZhappbo3i+KvAgYUsCtGVa5Gm5WXs9cxb/CCHKsIC3D/YCF0jAzWn9RKLs6E3brsBt344Djyg"
        "XBB/gf4E6MT/0jTHlx4ym2EKfjYX8HnfBJ45exLhpgG0dvdMvVGAjd2g2ReRcDs9azBCefwzUiB4I9oXOXxKIiU2IWGBhej6RsGSN51woW7g"
        "vCGG67gYrOy80QlvP1rewTrUIsw+qhPJ1Z0Vqr8EEgz8pyabLVSMs5IgmTYNvnMPatYy/hcrWlQQI+ZBItZQIyLhb5tQ6PFB4MBCpvQ="
    ),
    "rank0-d3d0993948f25fa8.enc": (
        "pkXiw+Ashc1CVdcjtwuWB6o8+fwk9HR2pH+6LOcSG9rEWehUPQUFvSn8n+6nRNFKfbXMzL5zMMO0hqtyLc7iEL6a37ulmfP8yIr0Md5r1jWz"
        "bKE7bdzePL0Y+IBPKDKYplBQduoCFWDm9VCX+SF9U2TxdOBWqddRoUI6AxEYBvqLAzBnQV13ym5BEr7uwcxB0fOTbiFRlRtFxyC9gB8GXkee"
        "2klqXEl9EIBV6cu11d6LYjj0bRarJ50pD1Q+vmsXDNzkNWB0bJMTcW06KNWwcJInqLzGcW/IPmKdfE0UMDyYaMk669lNfRTtgi7KzOhYlLWq"
        "hPGwDBWcemX+hfC7nhHBOXj+IQlBWgayywMY8Z/L3K0/cEcbQfWpT7F26JziQO2CIvd8ssAx960shvbJc2FTb6fTWalhhZCT6HvAn+pqw1+Z"
        "I1L2GOuR130yWsnyIJh8ga4AXrBj+/YG6uFo0SWQXSTdVY3Q0o+RCC7SeLIvB9TO34F8DFQZ2TXAxpWakPeiPT6WMyEMvrqG1cGCmr7MYcMg"
        "8VjO/40KYGUffSPjbbeqhHVrPpvhb+gVJixkzJz2zD5PGGLE9Bq8uBuGCt/SwuBFadDoJSlElpMQoDrojNWNrgbRGJxvednBTqI4elSy/zaj"
        "YFv6Zer0CnyANjVGDn19OXnOiOJyMTtrDnBW8GN1Qv1roPq0rfP+3/nK98kApQlYA+iW/PTgmLvYO1/7GrNVgIvozJC7zOSuXBg3IlfO/0pD"
        "cQjkiS35J3lGNB4VIugPm4kbG7QCAS4HnmQ368hdDp/P9qxIlnWo4EhB8BIk1HOTRshXoQuLpvWkiv/1nqqCMIebnGG4LM+AvihL/naWFCK8"
        "PvyEzXvW9gw0uEDRBPytaouHGGmiuF1BMsuSZCgt0MGnX7eS3TWQDs4muj+vw5hA5Hu0ygT88WQrcgs+A9ltNjh07csBL94Mko2njWQgfLBv"
        "szboql9TBCsPpPEh7i1yXp6rVe1A3PlM0MGpW4En15+etd7rG5URAD/DTwOKpkxthR95PMM41UHE3CTitCJ4X0hPtwTaQni/PAsbcjo7DNxF"
        "OsStmn/aaWoMneW6ZAiNJVymaIm+CUQMdSCgCOey0jr1QW5TftLZXJP6r03xOTFowjZRIHSTh1bzOWebVDDraU9LmaQzm8zmL6/SG3XTHovn"
        "Wsw+uX4WoSsaf2+wgtgcXsOvxODGaMEmpxqfh43RFrRXKmjOnBMhEm7O9nMvPKyIclNK8wXsWepSkxoHKHunUJNo1Y2y2Mq9rMDIA1gv4Lgt"
        "FkYSpV7XhGSOX8T3nbvnIq2V3AEJ2uxNMexUvfl3o6rMFfwbeClKX1S0tXIZcpAX8Sb13TARIfasuf+GBKrhZL6Zm8L0aKCOu4/I4nnU7eJt"
        "4613qgc3kKO1GYwjp4BTB3lQR2c5POwfkIyJpMLUVw6zilDXJodVuIAvJ0m3URX8V683/To8jV5BYspGrYszbhoH/WIxarAavua9D8m1ra7V"
        "we0AnIUn8OfezDVlE3YVb7Y1+UaFwfrLVGu7y+QGzRe11YlXa4ffzqwR/cWfTOlz48dNpQhLt0hwbhgjxSakyhXiQdE/pxSDSIjG6pJLKWMF"
        "gVEe6mCYYFJpi3TzATK3jvQ+V0pF1yLog4O75CuKt/S/C0VGRZZYD/Id9GZFICvyvN1/rLFqoCH7GjD+5vyoFtR742t2seTtWspseqZZh+39"
        "lNpFBgQfziWgkkDNmqerc3x2erPKD3Nmsk7TbD3iKoql0cd2Ivc7229EHoOXtAbH3+ZvpBzaOrx5Rj8GVXneNo43hkZHnWFQUTKf0rMVcHwS"
        "QupAaBwTObOETykwQUU63ptNE4cEooclDNjVHB2i3B2Hl3pDzE4PcrgdL0XtYP1kQ0XeGjQR/Ry8sS0lb5Obw+/tQmldnbPzPYc778J4ECUQ"
        "fQtj/njeORkU1MAd7x34PyDyBlzKvkPcuKnSfdYuwTw3wSIlnyYSr3Az7g=="
    ),
}
DETAILS = ', "details": {"steps": {"dtype": "I64", "shape": []}, "weight": {"dtype": "F32", "shape": [2, 3]}}}'


def unpacked(folder, files):
    return write_folder(folder, {name: b64decode(text) for name, text in files.items()})


@pytest.mark.parametrize("for_age", [False, True])
def test_folder(tmp_path, for_age):
    folder = unpacked(tmp_path / "sealed", FOLDER | ({"lanecrypt.key": KEY_FILE_FOR_AGE} if for_age else {}))
    key, context = (lc.age.Identity(IDENTITY), "") if for_age else (KEY, "stored")
    lc.decrypt_folder(folder, plain := tmp_path / "plain", key, context=context)
    assert read_folder(plain) == {"notes/a.txt": MESSAGE}
    assert (plain / "void").is_dir() and (plain / "notes/a.txt").stat().st_mode & 0o100


def test_tree(tmp_path):
    tree = lc.load(unpacked(tmp_path, {"tree": TREE}) / "tree", KEY, None, context="stored")
    assert tree[7] == [None, True, 2**70, 0.5, -math.inf, 1j, "text", b"bytes", 3]
    assert tree["rest"] == ((1, 2), Counter(a=2)) and tree["rest"][0].y == 2
    assert all_contents(tree["model"]) == all_contents(dict.fromkeys("ab", TENSORS["weight"]))
    assert tree["model"]["a"] is tree["model"]["b"] and tree["model"]._metadata == {"": {"version": 1}}


@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_checkpoint(torch, tmp_path):
    state = {"weight": torch.zeros(2, 3), "nested": {"step": 0}}
    reader = lc.torch.EncryptedReader(unpacked(tmp_path, CHECKPOINT), KEY, context="stored")
    torch.distributed.checkpoint.load(state, storage_reader=reader)
    assert (state["weight"].tolist(), state["nested"]) == (TENSORS["weight"].tolist(), {"step": 7})


def test_fingerprint_with_details():
    stored, turned = FINGERPRINT[:-1] + DETAILS, TENSORS | {"weight": TENSORS["weight"].T}
    assert lc.Fingerprint.from_json(stored).explain(lc.fingerprint(turned)) == {"weight": "shape"}
    assert lc.fingerprint(TENSORS).to_json(details=True) == stored
