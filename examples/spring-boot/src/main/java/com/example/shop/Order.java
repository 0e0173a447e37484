package com.example.shop;

/** An order, whose text is such as "A1 alice 250". Its id is the business's own, so a retry has the same one. */
record Order(String id, String account, long cents) {
    static Order parse(String text) {
        String[] words = text.strip().split("\\s+");
        if (words.length != 3 || !words[2].matches("[0-9]{1,15}")) {
            throw new IllegalArgumentException("an order is ID ACCOUNT CENTS, not: " + text);
        }
        return new Order(words[0], words[1], Long.parseLong(words[2]));
    }

    String text() {
        return id + " " + account + " " + cents;
    }
}
