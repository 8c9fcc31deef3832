"""What a list is, and what to do with it, when `sum -c` can use none of its lines."""

from __future__ import annotations

import re

from .._algorithms import HASHES, hash_named

_HEX = "[0-9a-fA-F]{32,128}"
_TAGGED = rf"^[ \t]*\\?([A-Za-z][\w/-]{{1,30}}) ?\(.+\)[ \t]*=[ \t]*{_HEX}[ \t]*$"
_PLAIN = rf"^[ \t]*\\?({_HEX})[ \t]+\S"
_REWRITE = "rewrite it as lines of `HEX  NAME`"

_FORMATS = {
    rf"\A({_HEX} [ *][^\0]+|[\w-]+ \([^\0]+\) = {_HEX})\0": r"it was written with -z; pass it through `tr '\0' '\n'`",
    r"^%%%% HASHDEEP": "it is hashdeep's; check it with `hashdeep -a -k LIST -r FOLDER`",
    rf"^ *\d{{1,19}}  {_HEX}  ": "it has sizes, as `md5deep -z` writes; remove that column",
    r"^Algorithm +(Hash|: )": f"it is a table from PowerShell's Get-FileHash; {_REWRITE}",
    r'^"?Algorithm"?[,;\t]"?Hash': f"it is CSV from PowerShell's Get-FileHash; {_REWRITE}",
    r"^CertUtil: |^\w+ hash of .*:$": f"it is from certutil; {_REWRITE}",
    r'\A\s*(\{\s*["}]|\[\s*["{\[\]])': f"it is JSON; {_REWRITE}",
    r"= ([0-9a-f]{2}:){15}": "it is from `openssl dgst -c`; remove the colons from the digests",
    rf"\A\s*{_HEX}\s*\Z": "it is a digest with no name; add two spaces and the file's name",
}
_LOOSER = {
    r"\A(;.*\n|\n)*[^;\n].* [0-9a-fA-F]{8}$": "it is SFV, which holds CRC-32s; check it with `cksfv -f LIST`",
    "^-----BEGIN PGP (SIGNED )?MESSAGE": "it is signed or encrypted with PGP; check what `gpg --decrypt LIST` prints",
    "^-----BEGIN PGP SIGNATURE": "it is a PGP signature; give it to `gpg --verify`, and check the list that it signs",
}
"""A list of another algorithm can match these too, and then needs only -a."""


def advice_for(head: bytes, algorithm: str) -> str | None:
    """From the start of a list that was read as one of this algorithm."""
    text = head.decode("utf-8-sig", "replace").replace("\r\n", "\n")
    return _first_match(_FORMATS, text) or _other_algorithm(text, algorithm) or _first_match(_LOOSER, text)


def _first_match(formats: dict[str, str], text: str) -> str | None:
    return next((advice for pattern, advice in formats.items() if re.search(pattern, text, re.MULTILINE)), None)


def _other_algorithm(text: str, algorithm: str) -> str | None:
    if tagged := re.search(_TAGGED, text, re.MULTILINE):
        try:
            engine = hash_named(tagged[1].replace("SHA2-", "SHA"))
        except ValueError:
            return f"its lines are {tagged[1]}, which lanecrypt does not compute"
        if engine.name != algorithm:
            return f"its lines are {tagged[1]}; give -a {engine.name}" + " and --key-file" * engine.keyed
    elif plain := re.search(_PLAIN, text, re.MULTILINE):
        digits, tried = len(plain[1]), hash_named(algorithm)
        names = [name for name, each in HASHES.items() if (2 * each.digest_size, each.keyed) == (digits, tried.keyed)]
        if names and digits != 2 * tried.digest_size:
            return f"its digests have {digits} digits; try -a {' or -a '.join(names)}"
    return None
