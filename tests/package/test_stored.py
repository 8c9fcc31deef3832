"""What releases have written. Every later release must open it, so add examples here but never change one."""

import base64
import json
import zlib
from pathlib import Path

import numpy as np
import pytest

import lanecrypt as lc
from references import open_row, unseal
from table_support import KEYED, table_fixture  # noqa: F401
from tensor_samples import all_contents, assert_fingerprints

KEY = bytes(range(32))
MESSAGE = b"Kept for every later release."
NAMES = ["Ada", "", "Zo\u00eb"]
TENSORS = {"weight": np.array([[1.5, -2, 0], [4, 5, 6]], "float32"), "steps": np.array(7, "int64")}

COBBLESTONE_128 = bytes.fromhex(
    "4741e4e3c7ab3061757c995fc5272809b557d247122e2e011aa271898e6cb83eec727b83437e2692c8617061f9db174cfe5a342ef2db"
    "470cf1eb5eb7051487c235eb7a24b90e2661ea1a1872abbfd6bd1f5c2d15aebbc8c14c61cd7ecf3fb8be050dc550b4"
)
COBBLESTONE_256 = bytes.fromhex(
    "872105794cc3e97039c932185e90c4676e906735afa5ad1d35f3be2569dad90cd445968bd92609eb52c48446904c90b6f9bc26581bea"
    "d1b8ca98b96f016dfffa65c834490e303f851ef8f2abee7bce09d8c80956efb1649c113351e663570c6eb5c311aaa2"
)
ROWS = [
    bytes.fromhex("86fc758718cc763dc6d434fea582f272c5865d630f8a8cd0c62ad351994cb2"),
    bytes.fromhex("8028a38d162b27eb58818518c67473e25ba37b5465712e08eef86297"),
    bytes.fromhex("2c8d8048966f3960b539a37271e4de0fd5f99e76ec52c7b2b81610c3e55dda65"),
]
TENSOR_FILE = bytes.fromhex(
    "ca39650240b3642c08a23a0315e58875e9a1cac995c8b4a705daf9ee0df9ec6d7cf9fcb36af6acae71af63876de38793086febe8bc9c"
    "83b4d06c0780b2574a0d54d0b8e51c93a95bee6f2eb8ff9137b828c25d108f41d6d17ccb3522aef259805e6ba909c0cf7e639085bba2"
    "54450b70f35966af1e9bd50fc599b84df485e7a66a5580b0e4a2092b600cbfd8958e88a5e91965e067688ee8b3b578a338f432e9529f"
    "f2e8ff99aa96027861e63e40364af46fea14b8ee03bc4fcbcd6ffcac0ec792d0e2f110dbe5f36b497b6fcf54a2fbe259b2b8843b26ea"
    "a73d4b53c31ff7484b93f027bea0cd4259a80ae64d4c2d0f649c9ff816c43bf3f066902716beb6552829138b2f2c86ba"
)
FINGERPRINT = (
    '{"version": 1, "digest": "6ed112becd53a9a61502ae043c78bba77e4ff566296fbe23e4c37427141ae1b3", '
    '"tensors": {"steps": "8aa315a5afdfc36a76d3a9a7379dc7d5f25ec9328c7cd742ff6c9458cda13775", "weight": '
    '"738176630b22c4dc71ca4ed804d8e18cfaf407cd7e0b804d034939d7bb79bb8a"}}'
)


@pytest.mark.parametrize(("key", "stored"), [(KEY[:16], COBBLESTONE_128), (KEY, COBBLESTONE_256)], ids=["128", "256"])
def test_cobblestone(key, stored):
    assert lc.decrypt(stored, key, context=b"stored") == unseal(stored, key, b"stored") == MESSAGE


def test_rows():
    assert lc.decrypt_rows(ROWS, KEY, aad=b"name", text=True) == NAMES
    assert [open_row(row, KEY, b"name").decode() for row in ROWS] == NAMES


def test_tensor_file(tmp_path):
    path = tmp_path / "stored"
    path.write_bytes(TENSOR_FILE)
    assert all_contents(lc.load_tensors(path, KEY, context=b"stored")) == all_contents(TENSORS)
    assert lc.load_metadata(path, KEY, context=b"stored") == {"epoch": "3"}


def test_fingerprint():
    stored = lc.Fingerprint.from_json(FINGERPRINT)
    assert_fingerprints(stored, TENSORS)
    assert lc.fingerprint(TENSORS) == stored
    assert lc.fingerprint(TENSORS).to_json() == FINGERPRINT


IDENTITY = "AGE-SECRET-KEY-10TVSLASJPKXTFC9YND7P90DWX5MRLU5W7UME98GXXZLJHGH9843QXSHCXD"
RECIPIENT = "age1p0my02ptv5t2qrnamczwvwwez66dj2qfl8ay9h066quyp49p2a5sh88g0a"
POST_QUANTUM_IDENTITY = "AGE-SECRET-KEY-PQ-17SPLQ9R876A7NKJ55S7GPC3DKRY3LCPH55HWLL68FYE3CYGD7YNQQA8QWY"
AGE_TO_X25519 = base64.b64decode(
    "YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSAvZXZQcnZKQ3VBcjZyVklldkZMSUtFZWJtTmZDVkN6Um93dm9BNnlRSkdzCkhVaEJQNEIz"
    "dUxhdEgrR25rcGwvQ3FlbENjd3Q1c2g5ZmNSd01vUlhCRm8KLS0tIG9ZVTN3S2lOSXVWSDlHNXA4SUFOcm9pSUdYMEozZ0E3ZjVFY3U1dUFSN1kK"
    "Z5NJnZW2yLlV3P3H9EJxWIqea1YaY22iLt53asNz/ackH9XkJW89w6cks8nFctcOVErdCMlIiCeQqyQpgQ=="
)
AGE_TO_POST_QUANTUM = base64.b64decode(
    "YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IG1sa2VtNzY4eDI1NTE5IEcvbW01WWRSSW1uZUlvdml2UytXNjhFQU45ZDE2U2tlVkJkUWFUOXpvckpJ"
    "dCtZL242WWFCSnFmaG9pakZsdUtKSHhwUURuaFd0RFRUS1I4ZU9JWUZJblJ1a2YwMzhnbkJCNG50ZGZBbHRnM1AvdGhNZ3lTcGhTS0xuaUpnSDhx"
    "aGM5bWRIY3RUVy9nSmNzYWN0bmVBNFhub1NuOHl0SmhKdTFoVnlWek1BMVVMaXFySmZYNDJabi9TMG9BMG1ETExCK1ZlOXVXeFV2amZ6a0pGZ3Zz"
    "YWhEK2hlbDU1R1ovNzg5V3pjR2JUWWJMMU5oV2k4OXQwWTltQk9tRjdNWG1zVE9oL0wyTjhHMlVIaGt6ZUVyaSsvVFJQUk1neHdDbE5uWE1oSVpF"
    "dC9WTC80Y2krYnhOcHBWeVE0NExJM09qb2ZMMTczKzkwQnJid0hLY3JaVGUzaGQ0SlBhZHV2dWpmRHoxQ2QvQXdRekprR0JHZ0Z0S1hoYUI1SWdF"
    "Q28rU2dXT3FSSk9EZ1ZQWS9HSDhlQ0g3ckxjZEgya0g4ZSs0NzEzNG1XeHlhdW0zR2hEMXdoaldWdnJLa3Z5cG9QS3pQZkpZeU5MN01nOW85cEZu"
    "UUNyemFYZU9wTEpyV2I5N292c1F4L1pVaHVydzVwL0FEbFJwamdqWWllcFliaDZLcGNKTXhjNVUrNjBiRnZVQ3lQZzBheE5zRVpEdEdHTm8rckJS"
    "dnFuc2FYMURhZFEyalJYeXVBbWRRY29DNVF1U0RXakM4cGdSYmxlTmpSSUtJdWdBbmV3dGpkZ2o1R2tPaUo0ek5iQnVCaysrNEx5YXBHRGF1SjhP"
    "NUFQODBTOXZiaDFpNnVVcUk2cHZUdXg1Nk14Qmg0NXpMK203RTR5UGYrWWRDRi94YUxLWlgwY3JwY2FvR0p0YmM3SUx5NnJtdHZEYXlSclhvNlU2"
    "SWlEYlFjWE9vWUYyQXpoOVpqTFRGZDFmSmhFT3BObEJ3Ukw5T2VETkNEMCs3N3JaZEdEMlBXR3ljQ0c0TVRtWHhhODJYNnJCYVNsQUxXZi9aS3Q3"
    "UloyRlJUeGE5d3ZCME4raGZ6WGtsaFBPd2NQTTJyakdGaTJkd2VXSDRYaXFHR3VZQlZtN1FxOVBJRGlHMHQxczBKdWQvRzVUb2c1M0llYmVGL01O"
    "czl4bllWZmdwcW0zc3ZDTlFGa1g0Q2lrdW1FM0JJRkxXK1FCOWw0UGRPdXMvQkwwdnFOc1BYazgzais2d2lsL1F1Q09oQTVIajdaL2Y3cmNmNlRy"
    "TlNlanM0NDFQVzlnNWhWVVVVem8vZFROeG1WWnRybDZ4SVNnUHVzT2s3eFFFVHI1aXE4ZzFRUzhyQXpJV2pIbmMxVEh3b0FIZ1J3OGVKa3hTZXgv"
    "VzZxdm12NlFhbmVETXZ1ZFRtTDJDVjVoZDZwaDJJMGZhZmRTNVE2Z292QjF3b2YwY3lFWlFDV3hubXJOenBXKzE4V3NyUnU2TU5NOVdPdkNxNCty"
    "Nm1DdTJXZVQycE5WL3F5b2g0RGU5VmJseWFKaTE5enVEVjdDbW8xallIYzdVTVlUaG5QS1ZhNTRybG81Rzd1MTJRenRiRnduUmNVUUlxaTlmUVda"
    "ck81OU1mMFNMV2g5bno4WEtKYXl6dDk4d0pDaHZPVGFIY3dDZ3FpUnlxK05NdytKSWJod3llVDJRT2tPUU9meS9ndk15VWFycDFhMm1mYUdOU2ZE"
    "WVgvYnE0dnRvWXA1clRlclZaekwyVVZtV0RXUjRwTVZTTFRQTmF5bU1SeHdmSTY5eU9SREttMTlCd3NlaFozeGNDRG5vNDZDNnJtN2lPWFBOWTJM"
    "WlRUM0RzdFhhMzNMYXVTQUpLYU1VQ3k5aExPY2dzZnlmTS9TTktUeEIyMUo4Uk0yR0VCSFJENmVuQXZPRW1PbWxRZW1wZnlSQ0RyRzNCeGVkbFJS"
    "WE03RWMxZWJNSW04SGtyZlhpVHpXZwo3TllOQjdWck9TdjhRSGZNQlJwUHk3Z3ozOXB6ZmIyTzAwUDBTWFhqQVNBCi0tLSBFMGE2ZFY5MUJubjdh"
    "WHlONitXa0Y5RGNFTjNHd1BpYllvQ2tTTHRQNlBrCou45tt8guGUuKXX0QCdWG3reErsWKtIGaDADZhOC3FEjc33TQgt8XKjyToZbaV1ShQA84eN"
    "cQX/qK2LfSk="
)
AGE_WITH_PASSPHRASE = base64.b64decode(
    "YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IHNjcnlwdCBsdmVveGhUTVpHQit0bGlPTXZ5RVNRIDEwClllY1MvN3N4bHRPNnN6V3dWWjlDcUllRlNZ"
    "bXFNalNFZjBMbStaaFN0NFkKLS0tIHk1ZmR3Mk9hL0dKYmpIQmNHZFZ3eUxqRVovekZSb04zRkZDbi9KMGlBY0EKW2mHCEAvb8GYkzyy0wUHjyU2"
    "rLrJ1W/Cw60QJzcCjmZ467KE7tDTMjMg8R1TEP0zSEXy3ytiWGzsO9aNYw=="
)
ARMORED_KEY_FILE = """\
-----BEGIN AGE ENCRYPTED FILE-----
YWdlLWVuY3J5cHRpb24ub3JnL3YxCi0+IFgyNTUxOSBQVVpvUlNXVVdqKzQyNE1M
SFB6ZGh4WHRsZzlIUEsyM3BCRUFOV3JpUVJzClhBVFhMZURXVUlVVUQ0aFRsSE41
ZVBFVmhHK2ovTCtwUWYrK2FpVUZscGMKLS0tIFYvUmZRWVVJeUpsbHJ3K1F2RFVL
UlJRME5HKzZjWEhpRW1BZWZtUElsdG8KN1vDgePdbg91b2GmKcFBDmDunlzaVdYK
9BjZNQ/wXUkKhcuWfnUJYD397mq0z4SHYyIiiYBTaJ1A/oLyTvFyZX1PtcqVnnZ/
CfYBbI0rYPMkm+cpN/VZvGUie7O/wd1EzA==
-----END AGE ENCRYPTED FILE-----
"""


def test_age():
    assert lc.decrypt(AGE_TO_X25519, lc.age.Identity(IDENTITY)) == MESSAGE
    assert lc.decrypt(AGE_TO_POST_QUANTUM, lc.age.Identity(POST_QUANTUM_IDENTITY)) == MESSAGE
    assert lc.decrypt(AGE_WITH_PASSPHRASE, lc.age.Passphrase("stored")) == MESSAGE


def test_an_encrypted_key_file_and_its_identity_file(tmp_path):
    (tmp_path / "key").write_text(ARMORED_KEY_FILE)
    (tmp_path / "identity").write_text(f"# created: 2026-12-29T04:00:00Z\n# public key: {RECIPIENT}\n{IDENTITY}\n")
    (identity,) = lc.age.read_identities(tmp_path / "identity")
    key = lc.Key.read(tmp_path / "key", identity=identity)
    assert str(identity.recipient) == RECIPIENT and lc.decrypt(COBBLESTONE_256, key, context=b"stored") == MESSAGE


def unpacked(text):
    return zlib.decompress(base64.b64decode(text))


CSV_TABLE = 'v,note\nO7MfXTfCMX9g+irbyI5LnqPBXQvChAGMlNuEbHWUbg==,"a\nb,c"\n'
TEXT_TABLE = unpacked(
    "eNoLcAwyFGURPccoeoXRR5RNlEGIgSH9Q5o8AwPD9dXVe9Z75cYwVx8/zHna713ur9OTz95kW7sjY+78Q2+KZYBKHnLdKD5bKlmSr2cVZ8eTGrjE"
    "s+HZtJ2XMrfFxW9UAMprqcz8+/vZyrOf93v31HE2cC2RT9KtDHTwXcvPnbuSX+QV0EIeUZ4YkL1ALAB0CIOQjBmDhgw+gyUUCBkrKAi0m42RiVmF"
    "QZRFUseUQYKtODkjNTdRlIlBlEeVSYKxjEGMTVJGUkaNQUaUR9KUgU1AEigoyiTGJraJWWwHs9ofRjUO6rhEUgfkLZDNDEAfMjHYiG1jlGSTVGNg"
    "AzoSZBubGgfQRgZJGQkex6Ag/3AriFslZjDpg4BFuiMQBDpCgLejY7mjU7qjm6NjuqMzWMrRycnR0RfEcHZ09AQLIGggcAURkVD9wSDNQHXujo7J"
    "ji5QRW4gcUeoWU4gq5yKoebBDIEAkJRHJFwUrB/oDhewJelQ9eVwS8Hy7hUZybkpORHGfgbJuTmlUWBpiHuS3N1Ko8L9KlMjnAx88pyKI8NzSlPc"
    "w0xS3CwNgGI5MEudoOZBgK0tg4RCQWJRYWlqiW5yQYFuYlFRfrlCWWpRcWZ+noKRuZ6BnoGkDCh9/mNkYAgApnAAIhLcyw=="
)
GEOMETRY_TABLE = unpacked(
    "eNq9VM9P2lAcf6IhLuGgJiXUEeNF3EGlRauybIf3KoV2iLZIC2Q70BahUAqCUDEmS7Zk2S7OLDvuupvZYf4JS5bt5p+xP8LD3mu7sGQnL/s23/de"
    "P9/f335fD6HCUjNUi3LyVIgCCwBwtywA4M37r9LNr7cr6bvr0MvPXxbFn5++RVavFjNLSw8e0q+Gl+++v/4hr15e7Nm3Fze1uxdUmDzPiRPMc3gF"
    "C/Ft8Ii9t6fY/U3m53HKUyFAzdBrHIiFB0az3qlRGIisgNjUCERDdJyOJ0CcitAcCM/RGKRC0VD0ajr6cTrxYSox+z+TpddwzwHJD+BWhcCTqE6H"
    "6TAugiQUSszipAAdj0Wgohxoj/1yYtfhJCG2wUMIZejTMwhdiBpQgLAB+YaHIQThPjlgRdEDJjumDFkqgX2RGPPe0YB7gZJA8IAQCkI1oK+H4ISI"
    "KFcJQkF44vkmIOomR8mkOXm3yVYfS03DkUbmWNwWeXGUH++O8ucFJJcEJKuCv2MuMgIyGYGvMkIWvztyqeAEMl5uC+jIP+9hlnxcwmz79m3fh+Lr"
    "qL5cxf4xayaSOyYqZjz/RK74tn9iq0JgR2KTXZjI/mE+kCt/46LlNkQH4ToFtlqWrQMLWh7W4UZmVj0XW90G7oNT1XaxDO2ITtU2nEJPT215uvvF"
    "LTffglaeh5aRk3q6JozrRdyvnDI2tdJA5KWWnjpjdW3Lt++ow0oq3a5pnEN8i7aZly2R6OEY6dNqWRnX1TRTLyPbIH0XBlYpm+7pjmyViySvwtjD"
    "cwPLzNlulcTipRy2dYyO4NaydktmpaOghqaulbw8FVUpls4bnOiw6eMymybfP+uS5aypd9SW4diuyXOunhVwLMWu55TjalZlKpo9MFwyj24wl97Q"
    "liajReYJWbge3MM2JPOJl0FF4+zKpsQZOXlo4BhYzlTLTaa8qXBGtgQD+0xwNZ6C2HKv1j8Z1k/XjV5vvdbvd93lUb0/sLrOcmpng9lg6HgcXzlu"
    "BoBD/Bv8DR5ckBo="
)
INTERVAL_TABLE = unpacked(
    "eNq1VL9v00AUvpoSdShSW8nBljy0Q6MOTeOkTSGIDme3TmzStE4gdqxIVWznhxXbCUnsJJ3YYIIJ8U8w8icwIiYGxIDExoRYYAKJO1+SqlsXznrv"
    "7t737r3P7519DstpepnW6XqRpmiwAcDu2x0AQH30s/Xu1a9vXPI1z2yfJd9/rJe8u1s/XnzYMr97uU+/3/x5rvfkl3QMP3V8Fska0mCDOwQ7OzcN"
    "wNzYc30d8VqiAL3M7mYBExtanabXoJFhdRswSyGIUyzHcgnA0atsFsTWWGSkqTgV/0LFv1KJZ0uJlf9Hjd1FZQSYDUBloMDD+DkbY2OIMk5PJVYQ"
    "BeTErMJy+Ux7QMgzn2+n8Ji0RQihCsl4BOEBFNpQgrANxXZkE4Rr+BjPJwtcUmf7eRSshHEqTKUKV8YSVqaXm5qaNGzofdcQ05lT4opV19ZKAyMv"
    "Bw0tyxu6kqlpk1bNm4RmJt0yPHdo56tTQiFKVZvxqWCyYrS04HHEFmLylRmOyEdJepiGOMMXA0OFKJRIIp8sSoFLs79wOo74N6dKx/KV0J7Kh7Io"
    "h8Xp/bB4WRLUJ5KgViUyI6nwkmDzkmjwUh7tffVJyZ9hotqVhMdkfYxEIXYFiUvOd0mMMvGpEryK4iPRbEH1bKFyEsXHeJmcneeuqrNzODeepSvs"
    "umgkP8YNYktHdtkZt2VfQO8ppQ1ddc4c6GhuKVQr8lAWlcDcL7sWfv/CKNeKSjuMVE3LurV9JWsV1MDKTzqkjx1ez5RdOy/1zcIpLvIprieaZVxP"
    "6ep+5KOmem5Q05XsvL9mXgoMrTRt6gJf9HEON0D34MCWcjyyufMmCvP7F42jI8BwdmB1bXPP8UfNQdhwL0y31/MuWo6L9swdvzfwGq5z2bSTYRow"
    "m/3G4GnQHCWtfj/ZGAx6482wORg6PX8zc2+P3+NZjkMf099bAJyjf9Y/+VFyjQ=="
)
ORDERED_TABLE = unpacked(
    "eNqtVs2L69YV10wnryG8lqTFwxgGMhQyTWmSuZLs955DCpVsX9kaWx5d3w/pko0+3LGlK1nj0bNlFbrqMhRaukgKXXTV7rouFAqFblqyyO79CVmG"
    "LLppCpVlv75AodnkwtE9Ouf8fudcXe65utGQ3Dhp/OKo8eujUaVI35Ek4zN4IUnS3/8V/IN+9OHn45/+XJ59+ts/Pfucfmi89KtP9Zeg8clvPv7j"
    "61XM9x//8ncfhd8u/vC33/+g/OCvb55nzz5e/Ph7n7zxxXcbz/7y78aDxiuNV97f8Vbyas1//kh68+KruM9e/wrm116rsp8cHX3juHHSfKstnT24"
    "D+azxGscS42HbxyfHa2l05PmefP8UjpvPGy2pQevNitj4/j05PSfx6dfHF/++ejy5a+tluZb9Rqr5FK1zGPpvdOfNR80L6WTqspdvpPLl6ucUvP8"
    "7KGG0IS9u6/27INvXe3GD7W+pmm2th/XmrbR9FsNatqt1r2tbbquaeOd0tW0YW14MVdjB9fcA366A1dxhqYFWu8QBHd27cCl71J1h/qe7znJfuxc"
    "g5qqho53hptN93mS9s366urJi/f1rgwYry2Hq7g316ekYDgZrr3SHLGeSFm/UHxibT0wn3DAe6THN240T2cJ9BizxIzyO8zMlcVySBNX9pwspxF0"
    "bFlfWt28QsDCN9oJBjQPZerwZKla047wYhPTxAKzJC6wQDce5Sh05qrvwEc4mo9GMtQJsZCVipImQPWZOcCx/MhT5AGNxyB00DQUwvKM7J6IzEUQ"
    "takhsEs6GSa57fWhNcHI8/uCWCBcEEMWtGcXtESlhanpO/Ou7yxVN4KCQGihxZNi3OcwNODTqZJvAjqWUaptWc8Sbok8DhDFvduCqJBjhlYsacnX"
    "yhBw1cxnA5FPBcJ0m7szFl6ThHOvZ9kBhLKbxJtwwK2QcHMqx8AuxTKgujyB+nW15slU9AFz4L2tmOOgqjtgrdVI6SwRtlp+RNY8CslIQQucBMWo"
    "1Ltuak58UDgMW3fMCEXQ54WndGSswm6oonTGTNkDVjR2YOQp/fZIRvqM3iqhgqBPEEaKtRgBDv00BihFUQCKgpP23E7gGmEuZgY1sWOubGxl454V"
    "+WK5Qal1RwGMPUhBqIzVKWitxhFsYWMu3MiWLSbHFmsbdql7yAhvaGwNMKQZc4atQIQTu6T9wBDDcWqZboTANKXXHMjEJzmhWO/6/bbHkiIJBvMb"
    "m85tYpiQb/PUA9AhYKOMCWph6JYjOcMTCj2a8JJhyAhp33EsVixFAJdIJixfIjVzKcgKzuYtGgubg7B3XdKtha3YTzirOHrjVBQc8hUXKLZxX5kY"
    "WX+kCjwmYmkLs4oTIKChmG7zLpX5EkOoYCO/5kmuuHi8nRidiDPLc6t4f0DVQLlXcL9V+tPcQTFyaUodbHRaQTReu7G9mtB+6WKTe6ygs5isvSqK"
    "gs7I61EPDXiESPuRlUCO0mwTyJqCSJaGxLS5wwuahH23hNe8BPXxHuz6iVHM/YRGQSo2Ybe98Q2Y+SkSswH6iatAwFm4DhIhgo2mKTePr642tv78"
    "vHfq/nC/cB1z66vBYrLQFqPtk3Ulsk2gXgk6zJXkuu2Eup2EOoqhzgHsVbL3xWY101oPhVbhOyrZ47p7LD/EQR1VmGmls8oXAmjZxNz76fM8Nd90"
    "jzcPtvl+/nLM/4jQbRbWOiJ1fTvd2vusSuS9Pw3r/P/FUXrQ6Z4//jJnvzNcbG6HqT4PUihzx66/UW1L2uvQoOUwWt7OVLmz+57G5v/vBzcocJm4"
    "r/ZiWN8Ldd+vLwXyonXv+rVehgMz85NA2/X/6nHvsrZwVbMdDOynQZXDY23AnTlwVNQODKId8P3D1fMj6ewi81Z3T2f520GWve2tVsvNxXq2ul8s"
    "0wvl8TvgHdA8P6+utPybknRT/Tn8B7P3pIg="
)


def test_csv_table(table):
    pytest.importorskip("pyarrow")
    Path("in.csv").write_text(CSV_TABLE)
    table(f"in.csv out.csv --decrypt v {KEYED}")
    assert Path("out.csv").read_text() == 'v,note\nAda,"a\nb,c"\n'


def decrypted(table, stored):
    parquet = pytest.importorskip("pyarrow.parquet")
    Path("in.parquet").write_bytes(stored)
    table(f"in.parquet out.parquet --decrypt v {KEYED}")
    return parquet.read_table("out.parquet")["v"], parquet.read_metadata("out.parquet")


def test_parquet_table(table):
    column, _ = decrypted(table, TEXT_TABLE)
    assert (column.to_pylist(), str(column.type)) == (NAMES, "large_string")


def test_parquet_tables_that_record_more_of_a_type(table):
    column, footer = decrypted(table, GEOMETRY_TABLE)
    assert column.to_pylist() == [b"\1\1\0\0\0" + np.array([1, 2], "<f8").tobytes()]
    assert json.loads(footer.metadata[b"geo"])["columns"]["v"]["crs"]["name"] == "ETRS89"
    column, footer = decrypted(table, INTERVAL_TABLE)
    assert (column.to_pylist(), str(footer.schema.column(0).logical_type)) == ([b"\3" + bytes(11)], "Interval")


def test_parquet_table_with_encrypted_categories(table):
    column = decrypted(table, ORDERED_TABLE)[0].combine_chunks()
    assert (column.to_pylist(), column.type.ordered) == (["high", "low"], True)
    assert column.dictionary.to_pylist() == ["low", "mid", "high"]
