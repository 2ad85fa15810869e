"""Puts the words of progress lines that are in other languages into English, so that one vocabulary serves them all."""

import re

# Chinese and Japanese put no spaces between words, and Korean adds endings, so these are found inside words too.
_ANYWHERE = {
    "epoch": "轮次 轮数 训练轮次 训练轮数 周期 世代 輪次 エポック 에폭 에포크 에포치",
    "episode": "回合 エピソード 에피소드",
    "step": "步数 步骤 训练次数 训练步数 迭代次数 迭代 ステップ 스텝 반복",
    "batch": "批次 バッチ 배치",
    "loss": "损失 损失值 损失函数 損失 误差 誤差 ロス 손실 로스",
    "total": "总 總 合計 총",
    "average": "平均 평균",
    "train": "训练 训练集 訓練 学習 훈련 학습",
    "val": "验证 验证集 驗證 评估 検証 검증",
    "test": "测试 测试集 測試 テスト 테스트",
    "best": "最佳 最优 最好 最低 최고",
    "saved": "保存 저장",
    "lr": "学习率 學習率 学習率 학습률",
    "accuracy": "准确率 正确率 精度 準確率 정확도",
    "reward": "奖励 報酬 보상",
    "time": "耗时 用时 时间 時間 시간",
    "eta": "剩余时间 预计剩余时间 预计剩余 剩余 残り時間",
    "": "的 上的 为 当前",
}
_UNITS = {"s": "秒 초", "ms": "毫秒", "min": "分钟", "h": "小时"}
_WHOLE_WORDS = {
    "epoch": "época epoca épocas epoche époque epoque epoka epocha epcoh эпоха эпохи епоха epok",
    "episode": "episodio episódio épisode эпизод",
    "step": "iteración iteracion iteração iteracao itération iterazione iterasi iteracja итерация шаг",
    "batch": "lote батч",
    "loss": "pérdida perdida perda perte perdita verlust strata kayıp потери потеря лосс ошибка",
    "train": "entrenamiento treino treinamento entraînement addestramento eğitim обучение обучения",
    "val": "validación validacion validação validacao validazione validierung validasi валидация валидации prueba",
    "time": "tiempo tempo temps zeit dauer durée duración waktu czas süre время",
}
# In `第3轮` the noun follows its number.
_ORDINAL_NOUNS = {
    "epoch": "轮 輪 周期 代",
    "step": "步 次迭代 次训练",
    "batch": "批",
    "episode": "回合",
}


def _to_english(table: dict[str, str]) -> dict[str, str]:
    return {word: english for english, words in table.items() for word in words.split()}


def _any_of(table: dict[str, str]) -> str:
    return "|".join(sorted(_to_english(table), key=len, reverse=True))


_ENGLISH = _to_english(_ANYWHERE) | _to_english(_WHOLE_WORDS) | _to_english(_ORDINAL_NOUNS)
_ENGLISH_UNITS = _to_english(_UNITS)
# Romance languages put the noun first, as in `pérdida de validación`.
_NOUN_FIRST = re.compile(r"\b(loss|time) ++(?:(?:de|di|do|da|en|на) ++|d' *+)?(train|val)\b(?= *+[:=])")
# These are slow to compile and most logs never need them, so they are left to the functions of `re`.
_WHOLE_WORD = rf"\b(?:{_any_of(_WHOLE_WORDS)})\b"
_WORD = f"{_any_of(_ANYWHERE)}|{_WHOLE_WORD}"
_UNIT = rf"(?<=[\d\0]) ?({_any_of(_UNITS)})"
_ORDINAL = rf"(?i)第 ?\[?([\d\0]++(?: ?/ ?[\d\0]++)?)\]? ?[个個]? ?({_any_of(_ORDINAL_NOUNS)}|epoch|step|batch)次?"
_ENGLISH_BESIDE_SCRIPT = r"(?<=[A-Za-z])(?=[\u3040-\ud7af])|(?<=[\u3040-\ud7af])(?=[A-Za-z])"
_PUNCTUATION = str.maketrans("：，；（）【】｜＝。、", ":,;()[]|=,,")

FOREIGN_HINTS = (
    *(word for word, english in _ENGLISH.items() if english in ("epoch", "episode", "step", "loss") and word[1:]),
    *("轮", "輪"),
)


def _english(word: str) -> str:
    return _ENGLISH.get(word.lower(), word)


def in_english(text: str) -> str:
    """Translates the words that are known. A NUL may stand for a number, and the numbers keep their order."""
    if not text.isascii():
        text = re.sub(_ORDINAL, lambda match: f" {_english(match[2])} {match[1]} ", text.translate(_PUNCTUATION))
        text = re.sub(_UNIT, lambda match: f"{_ENGLISH_UNITS[match[1]]} ", text)
        text = re.sub(_ENGLISH_BESIDE_SCRIPT, " ", text)
    word = _WHOLE_WORD if text.isascii() else _WORD
    english, words = re.subn(word, lambda match: f" {_english(match[0])} ", text, flags=re.IGNORECASE)
    return re.sub(" ++", " ", _NOUN_FIRST.sub(r"\2 \1", english)) if words else text
