"""The built-in word lists of the tokenizer and the sentence segmenter, for the main European languages."""

import regex


def parse_words(words: str) -> frozenset[str]:
    """Return the set of the whitespace-separated `words`.

    Args:
        words: The words, in one string.
    """
    return frozenset(words.split())


STOP_CHARACTERS = frozenset(".!?…。！？।؟")
CLOSERS = "\"'”’»)]」』）"
# Abbreviations are listed without their final period. These never end a sentence.
NON_FINAL_ABBREVIATIONS = parse_words("""
    v vs e.g i.e eg ie cf viz bzw z.b d.h vgl p.ej p.ex f.eks t.ex mr mrs dr prof messrs mt mme mlle sra srta dra
""")
# These match case-insensitively.
_ABBREVIATIONS = NON_FINAL_ABBREVIATIONS | parse_words("""
    ms mx drs jr sr st esq ph.d capt sgt lt cpl pvt cmdr supt insp lieut msgr
    inc corp ltd co bros plc dept univ assn assoc govt intl natl mfg ave blvd rd hwy bldg
    etc approx appt asst attn excl incl misc esp resp ibid eds
    hr hrn dipl usw ggf evtl inkl zzgl sog bspw str nr abs bzgl mio mrd
    mmes mgr ste bd
    sres dña ud uds vd vds avda dpto pág núm sto sta cía exmo profa
    dott sigg avv ecc dhr mevr bijv enz osv dvs ul tzw tzn np itd
    ул гг проф др стр тыс млн млрд руб
""")
# These match case-sensitively, because with other capitalization they are ordinary words or names.
_CASED_ABBREVIATIONS = parse_words("""
    Gen Col Maj Adm Brig Sen Sens Rep Reps Gov Pres Rev Hon Fr Det Amb Atty Ft Cdr Sig Ing Mag Lic Arq Gral Av
    Calif Fla Ariz Colo Conn Mich Minn Okla Tenn Wis Feb Apr Aug Sept Oct Nov Dec al ca
    Mon Tue Tues Thu Thur Thurs Fri Sec Secy Treas Gens Mons Geo Chas Thos Arch Eng Lcdo
""")
# These are abbreviations only before a number.
NUMBER_PREFIXES = parse_words("""
    no nos nr num n p pp pg vol vols fig figs eq eqs ch sec sect art para ref ext tel apt ste rm op ed tab ex est
    jan feb mar apr jun jul aug sep sept oct nov dec okt dez mon tue tues wed thu thur thurs fri sat sun
    ca min max abb kap chap cap pag rs kl bl jg bd lk sz
""")
# A single letter, a capitalized word with no vowel such as `Tpr`, a doubled capital such as `EE`, or `U.S`.
_ABBREVIATION_SHAPE = regex.compile(
    r"(?V1)[[\p{Lu}\p{Ll}]--[Ii]]|[B-DF-HJ-NP-TV-XZ][b-df-hj-np-tv-xz]{1,3}|([A-HJ-WYZ])\1|"
    r"(?:\p{L}{1,2}\.)+\p{L}"
)

# Capitalized, these words start a sentence and are rarely part of a name.
SENTENCE_STARTERS = parse_words("""
    The A An This That These Those There Here It Its I He She We They You His Her Our Their My Your
    But And Or So Yet If When While Then However Also Although Because Since After Before As At In On For From With
    What Why How Where Who Which Is Are Was Were Does Did Please Thanks Thank Let Some Many Most Both Now Not Meanwhile
    Der Die Das Ein Eine Er Sie Es Wir Ich Aber Und Dann Les Une Il Elle Ils Nous Je Mais Ce Cette
    Una Pero Ella Este Esta Het Een Hij Zij Ik Det Han Hun Jeg
""")
# After a stop, these start a sentence in text that is otherwise capitalized.
LOWERCASE_STARTERS = parse_words("i we he she they you it the this there my then but so if please thanks what how")
# No sentence ends with one of these.
FUNCTION_WORDS = parse_words("""
    the a an of and or but to in on at by for from with into as than that between its their his our your my
    der die das dem den des und von im zum zur de du la le les et el los las del y en di della il het een van
""")
ORDINAL_PREFIXES = parse_words("am im vom zum zur beim der die das dem den des seit ab bis")
MONTH_NAMES = parse_words("januar jänner februar märz mai juni juli oktober dezember desember marts maj")
ELISIONS = parse_words("""
    jusqu' lorsqu' puisqu' quoiqu' quelqu' presqu' aujourd' entr' dell' all' nell' dall' sull' coll' quell' quest'
    anch' sant' tutt' senz' cos' dov' com' bell' nessun' mezz' vent' trent'
""")
# A hyphen at a line end is part of the word after one of these prefixes, or before one of these suffixes.
COMPOUND_PREFIXES = parse_words("well self half non")
COMPOUND_SUFFIXES = parse_words("based born known owned backed made related old year style wide free speaking")
CONJUNCTIONS = parse_words("and und oder bzw og och eller")


def is_listed_abbreviation(word: str) -> bool:
    """Return whether `word`, without its period, is a built-in abbreviation.

    Args:
        word: A word without its final period.
    """
    return word in _CASED_ABBREVIATIONS or word.lower() in _ABBREVIATIONS


def is_abbreviation(word: str) -> bool:
    """Return whether `word`, without its period, is a built-in abbreviation or has the shape of one.

    Args:
        word: A word without its final period.
    """
    if is_listed_abbreviation(word):
        return True
    return (len(word) <= 4 or "." in word) and _ABBREVIATION_SHAPE.fullmatch(word) is not None
