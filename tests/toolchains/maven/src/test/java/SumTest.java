public class SumTest {
    @org.junit.Test
    public void adds() {
        org.junit.Assert.assertEquals(42, Sum.of(40, 2));
    }
}
