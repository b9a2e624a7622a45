"""The names of languages, as the headers of parallel text have them."""

import locale
import re

_NAMES = """
    afrikaans albanian amharic arabic armenian azerbaijani basque belarusian bengali bosnian breton bulgarian burmese
    cantonese catalan cherokee chinese croatian czech danish dutch english esperanto estonian faroese farsi filipino
    finnish french frisian galician georgian german greek gujarati hausa hawaiian hebrew hindi hungarian icelandic igbo
    indonesian irish italian japanese kannada kazakh khmer korean kurdish lao latin latvian lithuanian macedonian malay
    malayalam maltese mandarin maori marathi mongolian nepali norwegian pashto persian polish portuguese punjabi quechua
    romanian russian sanskrit serbian sinhala slovak slovene slovenian somali spanish swahili swedish tagalog tamil
    telugu thai tibetan turkish ukrainian urdu uzbek vietnamese welsh wolof xhosa yiddish yoruba zulu
    deutsch englisch französisch spanisch italienisch russisch français anglais allemand espagnol español inglés alemán
    francés italiano inglese tedesco português inglês nederlands engels svenska engelska dansk norsk engelsk suomi
    polski angielski čeština magyar türkçe română русский английский українська ελληνικά العربية עברית हिन्दी
    中文 英文 日本語 英語 한국어 영어
    ara ben bul cat ces cmn dan deu ell eng est fas fin fra fre ger heb hin hun ind ita jpn kor lat nld nob pol por ron
    rus spa swe tha tur ukr urd vie zho
"""
_KNOWN = {name.casefold() for name in _NAMES.split()} | {name for name in locale.locale_alias if len(name) == 2}
_QUALIFIER = re.compile(r"\(.*\)|\b(text|sentences?|words?|phrases?|translation|latn|cyrl|hans|hant)\b|(?<=^..)-..$")


def names_language(key: str) -> bool:
    """Whether a column's name, in lower case, is such as `german`, `de`, `pt-br` or `english_text`."""
    return _QUALIFIER.sub("", key.replace("_", " ")).strip(" -/") in _KNOWN
