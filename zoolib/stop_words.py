"""The words that say nothing of a subject: those of grammar, and those with which people ask and correct.

Only a query loses them, so a change here needs no new index.
"""

import re
import unicodedata


def _any_of(words: str) -> str:
    return "|".join(sorted(unicodedata.normalize("NFKC", words).split(), key=len, reverse=True))


ENGLISH = frozenset(
    """a about above actually after again all also always am an and another answer any anything are as ask asked at be
    because been before being below both but by can come could did didn do does doesn doing don done down each else ever
    every few for forgot from future get give go going good got had has have having he hello help her here hi him his
    how i if in incorrect instead into is isn it its just keep know let like ll make many may me might more most much
    must my need never new next no nope nor not now of off ok okay on once one only onto or other our out over own
    please put rather re remember reply right said same say see shall she should shouldn show so some something stop
    such sure take tell than thank thanks that the their them then there these they thing things think this those time
    to today told too try under up us use used uses using ve very want was way we well were what when whenever where
    which while who whom whose why will with without would write writes writing written wrong wrote yes you
    your
    add adding answers asking asks avoid comes coming gets getting given gives giving goes helps include includes
    including keeping keeps knows made makes making mention needed needs prefer says saying showing shows takes taking
    telling tells tries trying wanted wants""".split()
)
_HINDI = """का की के को में से पर ने तक और या है हैं था थी थे हो हूँ हूं होगा होता होती होते यह ये वह वे वो इस उस इसे उसे इन उन
    इसका इसकी इसके मैं मुझे मेरा मेरी मेरे हम हमें हमारा हमारी हमारे आप आपका आपकी आपके तुम अपना अपनी अपने क्या कब कहाँ कहां कौन
    क्यों कैसे कैसा कैसी कितना कितनी कितने कि जो जब तब तो भी ही नहीं मत एक कोई कुछ सब सभी हर लिए साथ बारे बाद पहले अब आज
    अगर लेकिन बहुत हमेशा कभी कृपया कर करें करो करना करने करता करती करते करके किया कीजिए दो दें देना दीजिए रहा रही रहे गया गई
    गए सकता सकते चाहिए रखें रखो लिखें लिखो लिखिए बताओ बताएं बताएँ बताइए"""
SPACED = ENGLISH | frozenset(_HINDI.split())

HAN = re.compile(
    _any_of(
        """的 了 是 吗 嗎 呢 吧 啊 我 你 您 他 她 它 们 們 这 這 那 哪 请 請 把 被 很 也 就 在 和 与 與 或 个 個
        些 给 給 不 没 沒 私 何 一个 一個 一下 一些 一律 一定 什么 什麼 怎么 怎麼 怎样 怎樣 怎么样 为什么 為什麼
        如何 多少 哪里 哪裡 时候 時候 可以 能否 应该 應該 需要 必须 必須 不要 不能 不用 没有 沒有 是否 如果 因为
        因為 所以 但是 然后 然後 还是 還是 已经 已經 以后 以後 之前 之后 之後 总是 總是 始终 永远 永遠 每次 所有
        都要 使用 帮我 幫我 告诉 告訴 记得 記得 记住 記住 知道 今天 现在 現在 谢谢 謝謝 你好 关于 關於 回答 今日
        今後 場合 必要"""
    )
)
HIRAGANA = re.compile(
    _any_of(
        """ください ありがとう ございます こんにちは について として ところ という ですか でした でしょう
        ましょう ますか ました ません です ます あり ある いる おく する して した しない ない なる なって って
        ている てい れる られ たい ほしい よう こと もの とき ため これ それ この その あの どの どこ どれ どう
        いつ いつも いくら なに なぜ から まで より だけ すべて かならず を"""
    )
    + "|^[はがにでとのもへ]{1,2}|[はがにでとのもへかねよてし]$"
)
_KOREAN_WORDS = """나 내 저 제 너 그 이 것 수 때 좀 더 안 잘 꼭 및 우리 오늘 항상 절대 반드시 모든 앞으로 무엇
    뭐 뭐야 어디 언제 누구 왜 어떻게 얼마 있어 있어요 있다 있나요 없어 없다 해 써 줘 쓰 마 하지 알려 사용 작성
    대해 위해 그리고"""
_KOREAN_ENDINGS = """입니다 입니까 합니다 합니까 습니다 습니까 하세요 해주세요 주세요 세요 해줘 해요 한다 하다
    하고 하는 하면 하지 할 해 줘 인가요 나요 예요 이에요 이다 이야 야 요 에서 에서는 에는 에게 으로 부터 까지 은
    는 이 가 을 를 에 의 도 로 와 과 만"""
KOREAN = re.compile(
    f"^(?:{_any_of(_KOREAN_WORDS)})(?:{_any_of(_KOREAN_ENDINGS)})?$|^(?:주세요|하세요|해줘|합니다|있습니다)$"
    f"|(?<=..)(?:{_any_of(_KOREAN_ENDINGS)})$|(?<=.)[은는을를에]$"
)
THAI = re.compile(  # Not before a vowel or a sign, which would belong to its last letter.
    "(?<![\u0e40-\u0e44])(?:"
    + _any_of(
        """ที่ ของ และ หรือ แต่ ใน กับ จาก ถึง ให้ ได้ ไม่ เป็น คือ อยู่ จะ ต้อง ควร แล้ว ด้วย ว่า การ ความ นี้ นั้น ฉัน ผม คุณ เรา เขา
        ครับ ค่ะ คะ หน่อย ช่วย กรุณา โปรด อะไร ที่ไหน ไหน ไหม เมื่อไร เมื่อไหร่ เมื่อ เท่าไร เท่าไหร่ อย่างไร ยังไง ทำไม อย่า ห้าม
        เสมอ ทุก ทุกครั้ง ใช้ เขียน บอก วันนี้ เกี่ยวกับ สำหรับ เพื่อให้ ก่อน ถ้า มี"""
    )
    + ")(?![\u0e30-\u0e3a\u0e47-\u0e4e])"
)
